"""Whatever a file holds, a reader gives a sound value or a one-line TopomixError."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topomix import TopomixError, load, read_counts
from topomix.data import load_dataset
from topomix.formats.network import read_budgets, read_links

CELLS = st.sampled_from(
    [
        "",
        "0",
        "1",
        "2",
        "30",
        "1,5",
        "1.200",
        "-1",
        "1e999",
        "5%",
        "a",
        "b",
        "site",
        "label",
        "Total",
        "count",
        '"',
        "²",
        "٣",
        "nan",
    ]
)
GRIDS = st.builds(
    lambda rows, delimiter: "\n".join(delimiter.join(row) for row in rows).encode(),
    st.integers(1, 4).flatmap(
        lambda k: st.lists(st.lists(CELLS, min_size=k, max_size=k) | st.lists(CELLS, max_size=4), max_size=6)
    ),
    st.sampled_from(",;\t "),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | CELLS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(CELLS | st.sampled_from(["columns", "data"]), inner, max_size=3)
    ),
)
MANY = settings(max_examples=4 * settings().max_examples)
GRAPH = Path(__file__).with_name("graph-version-1.json").read_text()


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")

    def run(reader, name, content):
        (folder / name).write_bytes(content)
        try:
            return reader(folder / name)
        except TopomixError as error:
            message = str(error)
        assert name in message
        return None

    return run


@MANY
@given(GRIDS | st.binary(max_size=40))
def test_text_tables(attempt, content):
    if profile := attempt(read_counts, "t.csv", content):
        np.testing.assert_allclose(profile.rows.sum(axis=1), 1)
    for reader in (read_links, read_budgets, load_dataset):
        attempt(reader, "t.csv", content)


@MANY
@given(VALUES)
def test_json_tables(attempt, value):
    if profile := attempt(read_counts, "t.json", json.dumps(value).encode()):
        np.testing.assert_allclose(profile.rows.sum(axis=1), 1)


@MANY
@given(st.data(), VALUES)
def test_graph_files_with_any_one_part_replaced(attempt, data, value):
    document = parent = json.loads(GRAPH)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 3))):
            break
        parent = parent[key]
    parent[key] = value
    if graph := attempt(load, "g.json", json.dumps(document).encode()):
        np.testing.assert_allclose(graph.matrix().sum(axis=0), 1)
