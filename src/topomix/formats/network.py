"""Tables that describe the network: which pairs can talk and at what cost, and each node's budget."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from topomix.arrays import Floats
from topomix.checks import distinct_names, whole_number
from topomix.errors import TopomixError, located

if TYPE_CHECKING:
    import pandas as pd

LinkSource: TypeAlias = Union["Links", "pd.DataFrame", str, PathLike[str], Iterable[Sequence[Any]]]


@dataclass(frozen=True)
class Links:
    """(m, 2) node names, and (m,) costs or None."""

    pairs: NDArray[Any]
    costs: Floats | None


def read_links(source: LinkSource, nodes: Sequence[str] = ()) -> Links:
    """Rows of two node names, with or without a cost. A first row that names none of `nodes` is a header."""
    if isinstance(source, Links):
        return source
    if isinstance(source, str | PathLike):
        with located(source):
            return _links(*_file_rows(source, set(nodes), name_columns=2))
    rows = source.astype(object).to_numpy() if hasattr(source, "columns") else np.array(list(source), dtype=object)  # type: ignore[union-attr]
    return _links(rows, [f"row {row}" for row in range(len(rows))], ".")


def links_among(source: LinkSource, known: Sequence[str], present: Sequence[str]) -> Links:
    """The links, less those of `known` nodes that are no longer `present`."""
    links, gone = read_links(source, known), set(known) - set(present)
    kept = np.array([gone.isdisjoint(pair) for pair in links.pairs.tolist()], dtype=bool)
    return Links(links.pairs[kept], None if links.costs is None else links.costs[kept])


def read_budgets(source: Mapping[Any, int] | str | PathLike[str], nodes: Sequence[str] = ()) -> dict[str, int]:
    """Each listed node's degree, from a mapping or from rows of a name and a number."""
    if not isinstance(source, str | PathLike):
        return {str(name): whole_number(f"the budget of node {name!r}", degree, 1) for name, degree in source.items()}
    with located(source):
        rows, places, decimal = _file_rows(source, set(nodes), name_columns=1)
        if rows.shape[1] != 2:
            raise TopomixError(f"budgets need two columns, a node and its degree, not {rows.shape[1]}")
        degrees = _amounts(rows[:, 1], places, decimal, "budget").tolist()
        names = distinct_names("node", rows[:, 0], len(rows))
        return read_budgets({name: int(d) if d.is_integer() else d for name, d in zip(names, degrees, strict=True)})


def _file_rows(
    path: str | PathLike[str], nodes: set[str], name_columns: int
) -> tuple[NDArray[Any], list[str], str | None]:
    from topomix.formats.header import likely_decimal, whole_rows
    from topomix.formats.numbers import is_number
    from topomix.formats.tables import read_raw

    cells = read_raw(path)
    if cells.index.name != "line":
        return cells.astype(object).to_numpy(), [f"row {row}" for row in range(len(cells))], "."
    cells = whole_rows(cells)
    first = cells.iloc[0].tolist()
    if nodes.isdisjoint(first[:name_columns]) or not all(map(is_number, first[name_columns:])):
        cells = cells.iloc[1:]
    return cells.to_numpy(), [f"line {line}" for line in cells.index], likely_decimal(cells)


def _links(rows: NDArray[Any], places: list[str], decimal: str | None) -> Links:
    if rows.ndim != 2 or rows.shape[1] not in (2, 3) or len(rows) == 0:
        raise TopomixError("links need a row a link, with two node names and optionally a cost")
    costs = _amounts(rows[:, 2], places, decimal, "cost") if rows.shape[1] == 3 else None
    return Links(np.vectorize(str, otypes=[object])(rows[:, :2]), costs)


def _amounts(cells: NDArray[Any], places: list[str], decimal: str | None, what: str) -> Floats:
    from topomix.formats.numbers import to_numbers

    amounts = to_numbers(cells, likely=decimal)
    wrong = ~((amounts >= 0) & (amounts < np.inf)) | (cells == "")
    if wrong.any():
        row = int(wrong.argmax())
        raise TopomixError(f"{places[row]}: the {what} {str(cells[row])!r:.40} is not a number of at least 0")
    return amounts
