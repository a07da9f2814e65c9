"""A user's own data: a table with a row an example, or arrays in an .npz file."""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from topomix.arrays import Floats, Mask
from topomix.data.examples import Examples, LabelledData
from topomix.errors import TopomixError, located, some_of
from topomix.formats.header import likely_decimal
from topomix.formats.layout import is_text, place
from topomix.formats.numbers import is_number, to_numbers
from topomix.formats.tables import read_table

TEST_SHARE = 0.2
_LABEL_TITLES = ("label", "y", "target", "class", "labels", "targets")
_INPUT_TITLES = ("x", "inputs", "features", "data", "images")
_MOST_CATEGORIES = 1000


@dataclass(frozen=True)
class Columns:
    """A file's examples as it holds them. `is_test` marks those that the file itself sets aside."""

    inputs: NDArray[Any]
    labels: NDArray[Any]
    owners: NDArray[Any] | None
    is_test: Mask | None = None
    features: tuple[str, ...] = ()
    has_text: bool = False


def load_file(path: Path, label_column: str | None, node_column: str | None, regression: bool) -> LabelledData:
    """A fifth of the examples, always the same, are the test set, unless an .npz file has one of its own.

    A table's features are standardised by the training examples. Arrays are left as they are.
    """
    with located(path):
        columns = read_columns(path, label_column, node_column, regression)
        n = len(columns.labels)
        is_test = _held_out(columns.owners, n) if columns.is_test is None else columns.is_test
        if is_test.all() or not is_test.any():
            raise TopomixError(f"{n} examples are too few to train and test on")
        names = [] if regression else class_names(columns.labels)
        examples = as_examples(columns, names)
    encoding: dict[str, Any] = {"classes": names, "divide_by": 1 / (examples.scale or 1)}
    if path.suffix.lower() != ".npz":
        fitting = examples.inputs[~is_test]
        spread = np.where(np.ptp(fitting, axis=0) > 0, fitting.std(axis=0), 1)
        examples = replace(examples, inputs=((examples.inputs - fitting.mean(axis=0)) / spread).astype(np.float32))
        encoding |= {
            "inputs": columns.features,
            "subtract": fitting.mean(axis=0).tolist(),
            "divide_by": spread.tolist(),
        }
    train, test = examples.take(np.flatnonzero(~is_test)), examples.take(np.flatnonzero(is_test))
    return LabelledData(train, replace(test, owners=None), len(names) or None, tuple(names), encoding)


def _held_out(owners: NDArray[Any] | None, n: int) -> Mask:
    """A random fifth, which leaves every owner an example to train on."""
    rank = np.random.default_rng(0).permutation(n)
    is_test: Mask = rank < TEST_SHARE * n
    if owners is not None:
        is_test[pd.Series(rank).groupby(owners).idxmax()] = False
    return is_test


def load_site_file(
    path: Path, label_column: str | None, classes: list[str], test: bool = False
) -> tuple[Examples, str]:
    """One site's examples, and a description of their features that all sites must share.

    Of a file with both parts, `test` chooses which.
    Nothing is standardised or encoded, since each site would do that differently.
    """
    with located(path):
        columns = read_columns(path, label_column, None, not classes)
        if columns.has_text:
            raise TopomixError("a site's features must be numbers; encode text in the same way at every site")
        examples = as_examples(columns, classes)
        if classes and examples.targets.min(initial=0) < 0:
            raise TopomixError(
                f"the label {str(columns.labels[examples.targets.argmin()])!r} is not among the --classes"
            )
    if columns.is_test is not None:
        examples = examples.take(np.flatnonzero(columns.is_test == test))
    return examples, ",".join(columns.features) or f"{examples.inputs.dtype.kind} {examples.inputs.shape[1:]}"


def read_columns(path: Path, label_column: str | None, node_column: str | None, regression: bool) -> Columns:
    read = _from_arrays if path.suffix.lower() == ".npz" else _from_table
    return read(path, label_column, node_column, regression)


def class_names(labels: NDArray[Any]) -> list[str]:
    """The classes in the order of the model's outputs. Small whole numbers keep their own place."""
    names = sorted(set(_spelled(labels)))
    if all(name.isdecimal() and name == str(int(name)) and int(name) < _MOST_CATEGORIES for name in names):
        return [str(number) for number in range(max(map(int, names)) + 1)]
    if all(map(is_number, names)) and len(names) > max(20, len(labels) // 10):
        raise TopomixError(f"the labels are {len(names):,} different numbers; for regression, give --loss mse")
    return names


def as_examples(columns: Columns, classes: list[str]) -> Examples:
    """Labels become positions among `classes`; with no classes they are regression targets."""
    targets = pd.Index(classes).get_indexer(_spelled(columns.labels)) if classes else columns.labels.astype(np.float32)
    is_bytes = columns.inputs.dtype == np.uint8
    return Examples(columns.inputs, targets, 1 / 255 if is_bytes else None, owners=columns.owners)


def _spelled(labels: NDArray[Any]) -> Any:
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise TopomixError(
            f"labels must be one an example, not of shape {labels.shape}; for regression, give --loss mse"
        )
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == labels.round()).all():
        labels = labels.astype(np.int64)
    return pd.Index(labels.astype(str))


def _from_table(path: Path, label_column: str | None, node_column: str | None, regression: bool) -> Columns:
    table = read_table(path)
    titles = [str(title) for title in table.columns]
    label = titles.index(_pick("column", label_column, _LABEL_TITLES, titles, "--label-column"))
    owner = None if node_column is None else titles.index(_pick("column", node_column, (), titles, "--split"))
    blank = table.isna().to_numpy() | (table.to_numpy() == "")
    if blank.any():
        row, column = np.argwhere(blank)[0]
        raise TopomixError(f"{place(table.index, row)}, column {titles[column]!r} is empty; fill it or drop the row")
    # A saved index would let the model learn the order of the file.
    kept = [k for k, title in enumerate(titles) if k not in (label, owner) and title not in ("", "Unnamed: 0")]
    if not kept:
        raise TopomixError("the table has no column of features")
    parts = [_features(table, column) for column in kept]
    inputs, names = np.hstack([values for values, _ in parts]), tuple(name for _, own in parts for name in own)
    labels = _numbers(table, label)[:, 0] if regression else table.iloc[:, label].to_numpy()
    owners = None if owner is None else table.iloc[:, owner].to_numpy().astype(str)
    return Columns(inputs, labels, owners, features=names, has_text=names != tuple(titles[column] for column in kept))


def _features(table: pd.DataFrame, column: int) -> tuple[Floats, list[str]]:
    """A column of text becomes one column of 0 and 1 for each of its values."""
    if not is_text(table.iloc[:, column]):
        return _numbers(table, column), [str(table.columns[column])]
    codes, values = pd.factorize(table.iloc[:, column].astype(str), sort=True)
    if len(values) > min(_MOST_CATEGORIES, max(20, len(codes) // 2)):
        raise TopomixError(
            f"column {table.columns[column]!r} holds {len(values):,} different texts; drop it or encode it"
        )
    return np.eye(len(values))[codes], [f"{table.columns[column]}={value}" for value in values]


def _numbers(table: pd.DataFrame, column: int) -> Floats:
    cells = table.iloc[:, [column]].to_numpy()
    values = to_numbers(cells, likely=likely_decimal(table) or ".")
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise TopomixError(
            f"{place(table.index, row)}, column {table.columns[column]!r}: {str(cells[row, 0])!r:.40} is not a number"
        )
    return values


def _from_arrays(path: Path, label_column: str | None, node_column: str | None, regression: bool) -> Columns:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = {name.removesuffix("_train"): values for name, values in archive.items()}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise TopomixError(f"cannot read: {error}") from None
    x = _pick("array", None, _INPUT_TITLES, list(arrays), "the name x")
    y = _pick("array", label_column, _LABEL_TITLES, list(arrays), "--label-column")
    owners = (
        None if node_column is None else arrays[_pick("array", node_column, (), list(arrays), "--split")].astype(str)
    )
    if len({len(values) for values in (arrays[x], arrays[y], owners) if values is not None}) > 1:
        raise TopomixError("the arrays of inputs, labels and nodes differ in length")
    if not {f"{x}_test", f"{y}_test"} <= arrays.keys():
        return Columns(arrays[x], arrays[y], owners)
    inputs, labels = (np.concatenate([arrays[name], arrays[f"{name}_test"]]) for name in (x, y))
    padded = None if owners is None else np.resize(owners, len(labels))
    return Columns(inputs, labels, padded, np.arange(len(labels)) >= len(arrays[y]))


def _pick(kind: str, asked: str | None, usual: tuple[str, ...], titles: list[str], remedy: str) -> str:
    found = [title for title in titles if title == asked]
    found = found or [title for title in titles if title.lower() in (usual if asked is None else [asked.lower()])]
    if len(found) != 1:
        problem = f"no {kind} {asked!r}" if asked else f"not exactly one {kind} called {' or '.join(usual[:3])}"
        raise TopomixError(f"there is {problem} among {some_of(titles, 8)}; choose one with {remedy}")
    return found[0]
