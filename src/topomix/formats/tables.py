"""A table from any kind of file. What its rows and columns mean is for the caller to say."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from os import PathLike
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd

from topomix.errors import TopomixError
from topomix.formats.compression import inner_suffix, opened
from topomix.formats.delimited import decoded, delimited_cells, grid
from topomix.formats.header import find_table
from topomix.profile import MAX_CELLS

MAX_BYTES = 4_000_000_000
_MANY_ROWS = 2_000_000
_HEAD_ROWS = 200

Preview: TypeAlias = Callable[[pd.DataFrame, int], None]
"""Sees the start of a very long table and its number of rows before the rest is read, and may refuse it."""


def read_table(path: str | PathLike[str], preview: Preview | None = None) -> pd.DataFrame:
    """The table with its header as column labels. Text keeps its spelling, and is indexed by "line"."""
    table = read_raw(path, preview)
    return find_table(table) if table.index.name == "line" else table


def read_raw(path: str | PathLike[str], preview: Preview | None = None) -> pd.DataFrame:
    """For text and spreadsheets, all cells, header and margins included, indexed by "line"."""

    def check(rows: int, columns: int, head: Callable[[], pd.DataFrame]) -> None:
        if rows * columns > MAX_CELLS:
            raise TopomixError(f"the table has {rows * columns:,} cells or more, and the limit is {MAX_CELLS:,}")
        if preview is not None and rows > _MANY_ROWS:
            start = head()
            preview(find_table(start) if start.index.name == "line" else start, rows)

    with opened(path) as file:
        return _READERS.get(inner_suffix(path), _text)(file, check)


_Check: TypeAlias = Callable[[int, int, Callable[[], pd.DataFrame]], None]


def _text(file: IO[bytes], check: _Check) -> pd.DataFrame:
    start = file.read(1 << 24)
    if len(start) < 1 << 21:
        return delimited_cells(start)
    # The size is counted as the bytes pass, so a file past the limit is refused without being held.
    head = delimited_cells(start[: 1 << 18]).iloc[:-1].head(_HEAD_ROWS)
    lines, size = start.count(b"\n"), len(start)
    for chunk in iter(partial(file.read, 1 << 24), b""):
        lines, size = lines + chunk.count(b"\n"), size + len(chunk)
        check(lines, head.shape[1], lambda: head)
        if size > MAX_BYTES:
            raise TopomixError(f"the file holds more than the limit of {MAX_BYTES / 1e9:.0f} GB")
    check(lines, head.shape[1], lambda: head)
    file.seek(0)
    return delimited_cells(file.read())


def _spreadsheet(file: IO[bytes], check: _Check) -> pd.DataFrame:
    """The first sheet that holds a table."""
    from openpyxl import load_workbook

    with _damage("an xlsx"):
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            # A sheet's stated size often takes in cells that are only formatted.
            sheet.reset_dimensions()
            rows = {}
            for line, row in enumerate(sheet.iter_rows(values_only=True), start=1):
                rows[line] = [_spelled(value) for value in row]
                check(line, len(row), pd.DataFrame)
            if sum(sum(map(bool, row)) > 1 for row in rows.values()) > 1:
                break
    return grid(rows.items()).fillna("")


def _parquet(file: IO[bytes], check: _Check) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with _damage("a Parquet"):
        source = ParquetFile(file)
        check(
            source.metadata.num_rows,
            source.metadata.num_columns,
            lambda: next(source.iter_batches(_HEAD_ROWS)).to_pandas(),
        )
        table: pd.DataFrame = source.read(use_threads=False).to_pandas()
    return table


def _array(file: IO[bytes], check: _Check) -> pd.DataFrame:
    with _damage("a .npy"):
        major, _ = np.lib.format.read_magic(file)
        shape, *_ = (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
        if len(shape) != 2:
            raise TopomixError(f"the array must have a row a node and a column a class, not the shape {shape}")
        check(shape[0], shape[1], lambda: pd.DataFrame(np.ones((1, shape[1]))))
        file.seek(0)
        return pd.DataFrame(np.lib.format.read_array(file, allow_pickle=False))


def _json(file: IO[bytes], check: _Check) -> pd.DataFrame:
    """Node to class to count; node to a list of counts; a list of records; or a list of rows."""
    content = file.read(MAX_BYTES // 8 + 1)
    if len(content) > MAX_BYTES // 8:
        raise TopomixError(f"a JSON table may hold {MAX_BYTES / 8e9:.1f} GB; use CSV or Parquet")
    with _damage("a JSON"):
        document = json.loads(decoded(content), object_pairs_hook=_without_repeats)
        if isinstance(document, dict) and {"columns", "data"} <= document.keys():
            return pd.DataFrame(document["data"], document.get("index"), document["columns"], dtype=object)
        names, rows = (list(document), list(document.values())) if isinstance(document, dict) else (None, document)
        if all(isinstance(row, list) for row in rows) and len(set(map(len, rows))) == 1:
            table = pd.DataFrame(rows, dtype=object)
        elif all(isinstance(row, dict) for row in rows):
            titles = list({title: None for row in rows for title in row})
            check(len(rows), len(titles), partial(pd.DataFrame, list(islice(rows, _HEAD_ROWS))))
            table = pd.DataFrame(
                [[row.get(title, "") for title in titles] for row in rows], columns=titles, dtype=object
            )
        else:
            raise TopomixError("a JSON table maps each node to its counts, or lists one record or row a node")
        if any(isinstance(cell, list | dict) for cell in table.to_numpy().flat):
            raise TopomixError("a JSON table's cells must be numbers or text, not lists or objects")
    if names is not None and _has_row_of_names(table):
        return table.T.set_axis(names, axis=1).reset_index(drop=True)
    if names is not None:
        table.insert(0, "" if "node" in table else "node", pd.Series(names, dtype=object))
    return table


def _has_row_of_names(table: pd.DataFrame) -> bool:
    """pandas saves a table column by column, which numbered cells and a column of names among numbers give away."""
    if table.shape[1] < 2 or not all(isinstance(title, str) and title.isdigit() for title in table.columns):
        return False
    texts = [row for row in table.to_numpy() if all(isinstance(cell, str) and cell for cell in row)]
    return len(texts) < len(table) and any(len(set(row)) == len(row) for row in texts)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise TopomixError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice in one object")
    return found


def _spelled(value: object) -> str:
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


@contextmanager
def _damage(kind: str) -> Iterator[None]:
    """Libraries raise all sorts of errors for a broken file."""
    try:
        yield
    except TopomixError:
        raise
    except Exception as error:
        raise TopomixError(f"not {kind} file, or one that is damaged or cut off ({error})") from None


_READERS: dict[str, Callable[[IO[bytes], _Check], pd.DataFrame]] = {
    ".xlsx": _spreadsheet,
    ".xlsm": _spreadsheet,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".npy": _array,
    ".json": _json,
}
