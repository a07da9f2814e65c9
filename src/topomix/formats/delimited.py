"""Delimited text, such as CSV, as rows of text cells."""

import csv
import io
from collections.abc import Iterable, Iterator

import charset_normalizer
import pandas as pd
from clevercsv import Detector

from topomix.errors import TopomixError

_SAMPLE_LINES = 30
_SAMPLE_CHARACTERS = 50_000


def decoded(content: bytes) -> str:
    best = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0, preemptive_behaviour=False
    ).best()
    if best is None or "\0" in str(best):
        raise TopomixError("not a text file, or one that is damaged; save the table as CSV")
    return str(best)


def delimited_cells(content: bytes) -> pd.DataFrame:
    text = decoded(content)
    sample = "\n".join(text[:_SAMPLE_CHARACTERS].strip("\r\n").splitlines()[:_SAMPLE_LINES])
    dialect = Detector().detect(sample, delimiters=list(",;\t| ")) if sample else None
    delimiter = (dialect and dialect.delimiter) or ","
    cells = grid(_numbered_rows(text, delimiter))
    cells.attrs["delimiter"] = delimiter
    return cells


def grid(rows: Iterable[tuple[int, Iterable[str]]]) -> pd.DataFrame:
    """Cells stripped of spaces and indexed by line number. A short row ends in None."""
    known = _Stripped()
    by_line = {line: tuple(map(known.__getitem__, row)) for line, row in rows}
    width = max(map(len, by_line.values()), default=0)
    if width * len(by_line) > 1000 * sum(map(len, by_line.values())) + 1_000_000:
        raise TopomixError(f"one line has {width:,} cells, far more than the others; this is not a table")
    padded = [row + (None,) * (width - len(row)) for row in by_line.values()]
    return pd.DataFrame(padded, index=pd.Index(list(by_line), name="line"), dtype=object)


def _numbered_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise TopomixError(f"line {reader.line_num}: {error}") from None


class _Stripped(dict[str, str]):
    """Counts repeat a great deal, so equal cells share one string."""

    def __missing__(self, cell: str) -> str:
        self[cell] = stripped = cell.strip()
        return stripped
