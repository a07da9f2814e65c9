"""Recognising a count table's layout: wide or long, where its node names are, and its totals."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from topomix.arrays import Floats
from topomix.errors import TopomixError, some_of
from topomix.formats.header import likely_decimal, titles_index, titles_nodes, titles_sites
from topomix.formats.numbers import is_number, to_numbers
from topomix.profile import check_table_size

NO_NODE_COLUMN = "none"

_LABEL_TITLE = re.compile(r"(?:label|class|target|category|y)(?:[\s_-]?(?:id|name))?", re.IGNORECASE)
_COUNT_TITLE = re.compile(r"counts?|n|(?:(?:n|num|number)[\s_-]?)?(?:examples|samples|images)|freq(?:uency)?", re.I)
_AMOUNT_TITLE = re.compile(r"size|value|number|total|0", re.IGNORECASE)
_TOTAL_TITLE = re.compile(r"(?:grand |row |column )?(?:totals?|sum):?|all|gesamt|summe", re.IGNORECASE)


@dataclass(frozen=True)
class CountTable:
    """Counts with their names, and in `notes` how the table was read."""

    counts: Floats
    nodes: list[str] | None
    classes: list[str]
    notes: list[str]
    is_long: bool = False


def recognise(
    table: pd.DataFrame, node_column: str | None = None, decimal: str | None = None, signed: bool = False
) -> CountTable:
    """Read a table whose column labels are its header. An index named "line" holds line numbers.

    Negative numbers are refused unless `signed`.
    """
    table = table.reset_index() if table.index.nlevels > 1 else table.copy(deep=False)
    table.attrs["least"] = -np.inf if signed else 0
    if table.empty:
        raise TopomixError(f"counts need a row a node and a column a class, not the shape {table.shape}")
    if table.index.name != "line" and not table.index.equals(pd.RangeIndex(len(table))):
        if node_column is None and not is_text(table.iloc[:, 0]) and not titles_nodes(table.columns[0]):
            return _wide(table, pd.Series(table.index.to_flat_index(), name="index"), decimal)
        table = table.reset_index(drop=True)
    position = _node_position(table, node_column)
    if position is None:
        return _wide(table, None, decimal)
    names, rest = table.iloc[:, position], table.iloc[:, np.arange(table.shape[1]) != position]
    if rest.shape[1] > 1 and titles_index(rest.columns[0]):
        rest = rest.iloc[:, 1:]
    if rest.empty:
        raise TopomixError("the table has node names but no column of counts")
    label = _titled(rest, _LABEL_TITLE)
    if label is None and rest.shape[1] <= 2 and is_text(rest.iloc[:, 0]):
        label = 0
    # One repeated name alone is more likely a slip in a wide table.
    repeats = names.duplicated().sum() + (_titled(rest, _COUNT_TITLE) is not None)
    if label is not None and (is_text(rest.iloc[:, label]) or repeats > 1):
        return _long(names, rest, label, decimal)
    table_read = _wide(rest, names, decimal)
    if node_column is None and _LABEL_TITLE.fullmatch(str(names.name)) and table_read.nodes is not None:
        notes = [f"a column a node, with classes from column {names.name!r}", *table_read.notes[1:]]
        return CountTable(table_read.counts.T, table_read.classes, table_read.nodes, notes)
    return table_read


def _node_position(table: pd.DataFrame, node_column: str | None) -> int | None:
    titles = [str(title) for title in table.columns]
    if node_column in titles:
        return titles.index(node_column)
    if node_column == NO_NODE_COLUMN:
        return None
    if node_column is not None:
        raise TopomixError(f"there is no column {node_column!r}; the columns are {some_of(titles)}")
    first = table.iloc[:, 0]
    sites = [position for position, title in enumerate(titles) if titles_sites(title)]
    if sites and (_titled(table, _LABEL_TITLE) is not None or (titles_index(titles[0]) and not is_text(first))):
        return sites[0]
    if len(titles) > 2 and titles_index(titles[0]) and not is_text(first) and is_text(table.iloc[:, 1]):
        return 1
    for position, title in enumerate(titles):
        if titles_nodes(title) and (position == 0 or (title and is_text(table.iloc[:, position]))):
            return position
    if is_text(first) or any(re.fullmatch(r"0\d+", str(cell)) for cell in first.head(100)):
        return 0
    if len(titles) > 2 and not is_number(titles[0]) and all(map(is_number, titles[1:])):
        return 0
    numbers = [int(text) for text in map(str, first.head(100)) if text.isdecimal()]
    if not is_number(titles[0]) and len(numbers) >= 5 and numbers == sorted(set(numbers)):
        raise TopomixError(
            f"column {titles[0]!r} may number the nodes or count a class; "
            f"say which with --node-column {titles[0]!r} or --node-column {NO_NODE_COLUMN}"
        )
    return None


def _wide(body: pd.DataFrame, names: "pd.Series[Any] | None", decimal: str | None) -> CountTable:
    nodes = None if names is None else _texts(names)
    if names is not None:
        _check_distinct(names)
    notes = ["nodes numbered from 0" if names is None else _source_of(names)]
    remarks = np.array([_is_remark(body.iloc[:, column]) for column in range(body.shape[1])])
    if remarks.any() and remarks.sum() < len(remarks) - 1:
        notes.append(f"text column {some_of(body.columns[remarks])} left out")
        body = body.iloc[:, ~remarks]
    classes, counts = [str(title) for title in body.columns], _counts(body, nodes, decimal)
    return _without_totals(counts, nodes, classes, notes)


def _without_totals(counts: Floats, nodes: list[str] | None, classes: list[str], notes: list[str]) -> CountTable:
    column = _total(counts.T, classes)
    if column is not None:
        notes.append(f"total column {classes.pop(column)!r} left out")
        counts = np.delete(counts, column, axis=1)
    if nodes is not None and (row := _total(counts, nodes)) is not None:
        notes.append(f"total row {nodes.pop(row)!r} left out")
        counts = np.delete(counts, row, axis=0)
    return CountTable(counts, nodes, classes, notes)


def _long(names: "pd.Series[Any]", rest: pd.DataFrame, label: int, decimal: str | None) -> CountTable:
    node_codes, nodes = pd.factorize(np.array(_texts(names), dtype=object))
    class_codes, classes = pd.factorize(np.array(_texts(rest.iloc[:, label]), dtype=object))
    notes = [_source_of(names), f"classes from column {str(rest.columns[label])!r}"]
    cells = node_codes * len(classes) + class_codes
    count = _count_position(rest, label, pairs_repeat=len(np.unique(cells)) < len(cells))
    if count is None:
        amounts = None
        notes.append("one row a sample")
    else:
        amounts = _counts(rest.iloc[:, [count]], _texts(names), decimal)[:, 0]
        notes.append(f"counts from column {str(rest.columns[count])!r}")
    check_table_size(len(nodes), len(classes))
    counts = np.bincount(cells, amounts, len(nodes) * len(classes)).reshape(len(nodes), -1)
    return replace(_without_totals(counts.astype(np.float64), list(nodes), list(classes), notes), is_long=True)


def _count_position(rest: pd.DataFrame, label: int, pairs_repeat: bool) -> int | None:
    """In a long table, the column of counts; None if each row is one sample."""
    if (count := _titled(rest, _COUNT_TITLE)) is not None:
        return count
    others = [k for k in range(rest.shape[1]) if k != label and not titles_nodes(rest.columns[k])]
    numeric, likely = [k for k in others if not is_text(rest.iloc[:, k])], _titled(rest, _AMOUNT_TITLE)
    if not pairs_repeat and (likely is not None or len(numeric) == 1):
        return numeric[0] if likely is None else likely
    if (pairs_repeat and likely is None) or not numeric:
        return None
    raise TopomixError(
        f"column {some_of(rest.columns[numeric])} may or may not hold counts; "
        "call the one that does 'count', or remove them if each row is one sample"
    )


def _counts(body: pd.DataFrame, nodes: list[str] | None, decimal: str | None) -> Floats:
    cells = body.to_numpy()
    counts = to_numbers(cells, decimal, likely=likely_decimal(body))
    least = body.attrs["least"]
    if not counts.min() >= least:
        row, column = np.argwhere(~(counts >= least))[0]
        raise TopomixError(
            f"{place(body.index, row)}, node {nodes[row] if nodes else str(row)!r}, "
            f"class {str(body.columns[column])!r}: {str(cells[row, column])!r:.40} is not a "
            + ("number" if least else "count; counts are numbers of at least 0, and --vectors takes any")
        )
    return counts


def _total(rows: Floats, names: list[str]) -> int | None:
    """The first or last row, if it is called a total and is one."""
    for index in (len(names) - 1, 0):
        may_be_total = (title.fullmatch(names[index]) for title in (_TOTAL_TITLE, _COUNT_TITLE))
        if len(names) > 1 and (any(may_be_total) or names[index].lower() == "size"):
            others = rows.sum(axis=0) - rows[index]
            if np.allclose(rows[index], others, rtol=0.02):
                return index
            if "total" in names[index].lower():
                raise TopomixError(f"{names[index]!r} is not the sum of the rest; remove it or rename it")
    return None


def _texts(column: "pd.Series[Any]") -> list[str]:
    missing = column.isna().to_numpy() | (column.to_numpy() == "")
    if missing.any():
        raise TopomixError(f"{place(column.index, int(missing.argmax()))} has no {column.name or 'name'}")
    return [str(cell) for cell in column.tolist()]


def _check_distinct(names: "pd.Series[Any]") -> None:
    again = names.duplicated().to_numpy()
    if again.any():
        name = names.iloc[int(again.argmax())]
        first, second = (place(names.index, row) for row in np.flatnonzero(names == name)[:2])
        raise TopomixError(f"node {str(name)!r} appears twice, on {first} and {second}")


def place(index: "pd.Index[Any]", row: int) -> str:
    return f"line {index[row]}" if index.name == "line" else f"row {row}"


def _source_of(names: "pd.Series[Any]") -> str:
    return f"names from column {names.name!r}" if names.name else "names from the first column"


def _titled(table: pd.DataFrame, pattern: re.Pattern[str]) -> int | None:
    return next((k for k, title in enumerate(table.columns) if pattern.fullmatch(str(title))), None)


def is_text(column: "pd.Series[Any]") -> bool:
    """Mostly text: one mistyped count must not turn a class into names."""
    if column.dtype.kind in "biuf":
        return False
    cells = [cell for cell in column.head(100) if cell != ""]
    return 2 * sum(map(is_number, cells)) < len(cells)


def _is_remark(column: "pd.Series[Any]") -> bool:
    """Words, and not one number."""
    if column.dtype.kind in "biuf" or is_number(column.iloc[0]):
        return False
    cells = {str(cell) for cell in column.dropna()} - {"", "NaN", "nan", "NA"}
    return bool(cells) and not any(map(is_number, cells)) and any(cell[0].isalpha() for cell in cells)
