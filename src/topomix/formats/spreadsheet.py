"""CSV files that are safe to open in a spreadsheet."""

import re
from os import PathLike

import pandas as pd

from topomix.formats.atomic import replacing

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    guarded = table.assign(**{str(name): column.map(_as_text) for name, column in texts.items()})
    with replacing(path) as scratch:
        guarded.rename(columns=_as_text).to_csv(scratch, index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
