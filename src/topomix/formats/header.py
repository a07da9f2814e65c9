"""Finding the table in a grid of cells: its header, without the titles, notes and padding around it."""

import re

import numpy as np
import pandas as pd

from topomix.errors import TopomixError
from topomix.formats.numbers import is_number

_SITE_TITLE = re.compile(
    r"(?:node|site|client|partition|user|worker|device|hospital|cent(?:er|re)|subject|writer|peer)"
    r"s?(?:[\s_-]?(?:id|name|no|number|index))?",
    re.IGNORECASE,
)
_INDEX_TITLE = re.compile(r"|unnamed: \d+|#|index", re.IGNORECASE)
_NAME_TITLE = re.compile(r"rank|(?:.*[\s_-])?(?:id|name)s?", re.IGNORECASE)


def titles_sites(title: object) -> bool:
    """Whether the title says outright that its column holds nodes."""
    return _SITE_TITLE.fullmatch(str(title)) is not None


def titles_index(title: object) -> bool:
    """Whether the title is that of a saved DataFrame's index."""
    return _INDEX_TITLE.fullmatch(str(title)) is not None


def titles_nodes(title: object) -> bool:
    """Whether a column with this title holds names or numbers for its rows, and no counts."""
    return titles_sites(title) or titles_index(title) or _NAME_TITLE.fullmatch(str(title)) is not None


def whole_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """The header, if there is one, and the rows of data."""
    cells = _without_margins(cells)
    first = cells.iloc[0].tolist()
    # R writes no title above its row names, which leaves the header one cell short.
    if first[-1] is None and len(cells) > 1 and first.count(None) == 1 and not is_number(cells.iat[1, 0]):
        cells.iloc[0] = ["", *first[:-1]]
    short = cells.index[cells.iloc[:, -1].isna()]
    if len(short):
        raise TopomixError(
            f"line {short[0]} has {cells.loc[short[0]].count()} cells where other lines have {cells.shape[1]}; "
            "the file may be cut off"
        )
    return cells


def likely_decimal(table: pd.DataFrame) -> str | None:
    """The decimal mark to assume where both would do: only commas between cells make the point a safe one."""
    return "." if table.attrs.get("delimiter", ",") == "," else None


def find_table(cells: pd.DataFrame) -> pd.DataFrame:
    """The rows of data, with the header as column labels. Without a header the labels are 0, 1, ..."""
    cells = whole_rows(cells)
    first = cells.iloc[0].tolist()
    if not _is_header(first, cells.iloc[1:]):
        return cells.set_axis(range(cells.shape[1]), axis=1)
    if len(cells) == 1:
        raise TopomixError("the table has a header but no rows")
    return cells.iloc[1:].set_axis(pd.Index(first, dtype=object), axis=1)


def _without_margins(cells: pd.DataFrame) -> pd.DataFrame:
    filled = cells.to_numpy().astype(bool)
    rows = np.flatnonzero(filled.any(axis=1))
    if len(rows) == 0:
        raise TopomixError("the file is empty")
    counts = filled[rows].sum(axis=1)
    widest = counts.max()
    # A title leaves most of its line empty, and is not followed by numbers as a sparse row of data is.
    start = 0
    while counts[start] < widest and counts[start] <= max(1, widest // 2):
        texts = cells.iloc[rows[start]][filled[rows[start]]].tolist()
        if is_number(texts[-1]) or (widest == 2 and cells.iat[rows[start], 0] == ""):
            break
        start += 1
    rows, counts = rows[start:], counts[start:]
    # Notes are single cells that a blank line parts from the table.
    end = np.flatnonzero(counts > 1)[-1] if widest > 1 else len(rows) - 1
    gaps = np.flatnonzero(np.diff(rows[end:]) > 1)
    if len(gaps) and not is_number(cells.iat[rows[-1], 0]):
        rows = rows[: end + gaps[0] + 1]
    return cells.iloc[rows, np.flatnonzero(filled[rows].any(axis=0))].copy()


def _is_header(first: list[str], below: pd.DataFrame) -> bool:
    """Classes are often numbers, so a row of numbers may still be the header."""
    if not all(is_number(cell) or not cell for cell in first[1:]):
        return True
    if is_number(first[0]):
        return _counts_up(first)
    if (titles_nodes(first[0]) or first[0].lower() in ("label", "class")) and all(first[1:]):
        return True
    if first[0] and (below.empty or is_number(below.iat[0, 0])):
        return True
    if _counts_up(first[1:]):
        return True
    numbers = [int(cell) for cell in first[1:] if cell.isdecimal()]
    if first[0] and len(numbers) == len(first) - 1 and numbers == sorted(set(numbers)):
        raise TopomixError(
            f"the row that starts with {first[0]!r} may be the header or a node; "
            "give the table a header whose first cell is 'node'"
        )
    return False


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(k + start) for k in range(len(cells))] for start in (0, 1))
