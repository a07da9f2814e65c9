"""Delimited text files, such as CSV, as a grid of text cells."""

import csv
import io
from os import PathLike
from pathlib import Path

import charset_normalizer
import pandas as pd
from clevercsv import Detector

from topomix.errors import TopomixError

_SAMPLE_LINES = 30
_SAMPLE_CHARACTERS = 20_000


def read_cells(path: str | PathLike[str]) -> pd.DataFrame:
    """The file's cells, stripped of spaces and indexed by line number. A short row ends in None."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise TopomixError(f"cannot read: {error.strerror}") from None
    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise TopomixError("not a text file; save the table as CSV")
    text = str(decoded)
    sample = "\n".join(text[:_SAMPLE_CHARACTERS].strip().splitlines()[:_SAMPLE_LINES])
    dialect = Detector().detect(sample, delimiters=list(",;\t| ")) if sample else None
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    known = _Stripped()
    try:
        rows = {reader.line_num: tuple(map(known.__getitem__, row)) for row in reader}  # noqa: B035
    except csv.Error as error:
        raise TopomixError(f"line {reader.line_num}: {error}") from None
    width = max(map(len, rows.values()), default=0)
    padded = [row + (None,) * (width - len(row)) for row in rows.values()]
    cells = pd.DataFrame(padded, index=pd.Index(list(rows), name="line"), dtype=object)
    cells.attrs["delimiter"] = delimiter
    return cells


class _Stripped(dict[str, str]):
    """Counts repeat a great deal, so equal cells share one string."""

    def __missing__(self, cell: str) -> str:
        self[cell] = stripped = cell.strip()
        return stripped
