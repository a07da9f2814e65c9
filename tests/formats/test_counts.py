import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from topomix import TopomixError, read_counts

TABLES = Path(__file__).with_name("tables")
COUNTS = np.array([[1200, 30, 0], [10, 900, 45], [0, 15, 700], [640, 0, 80], [25, 1500, 5], [60, 20, 410]])
SITES = ("north", "south", "east", "west", "harbour", "hill")
NUMBERED = {"bare-numbers.txt", "no-node-column.csv", "numbered-nodes.csv", "pandas-index.csv"}


@pytest.fixture
def read_text(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_counts(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize("name", sorted(p.name for p in TABLES.iterdir() if not p.name.startswith("bad-")))
def test_tables_as_people_save_them(name):
    profile = read_counts(TABLES / name)
    assert profile.nodes == (tuple("012345") if name in NUMBERED else SITES)
    np.testing.assert_allclose(profile.rows, COUNTS / COUNTS.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bad-empty-node.csv", "'east' has no examples"),
        ("bad-negative.csv", "line 6, node 'harbour', class 'dog': '-1500'"),
        ("bad-text-cell.csv", "line 3, node 'south', class 'dog': '9OO'"),
        ("bad-repeated-node.csv", "'north' appears twice, on line 2 and line 7"),
        ("missing.csv", "missing.csv: cannot read"),
    ],
)
def test_bad_tables_name_the_place(name, message):
    with pytest.raises(TopomixError, match=message):
        read_counts(TABLES / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_stay_as_typed(read_text, encoding):
    profile = read_text('site,a,b\n007,1,2\nNA,3,4\nZürich,5,6\n"Évry, sud",7,8\n1.50,1,1\n', encoding)
    assert profile.nodes == ("007", "NA", "Zürich", "Évry, sud", "1.50")


@pytest.mark.parametrize(
    "text",
    [
        'site,a,b\nx,"1,200",30\ny,5,0\n',
        "site;a;b\nx;1.200,0;30,0\ny;5,0;0,0\n",
        "site\ta\tb\nx\t1 200\t30\ny\t5\t\n",
        "site, a, b,\nx, 1200, 30,\ny, 5, 0,\n",
        '"a" "b"\n"x" 1200 30\n"y" 5 0\n',
        "x,1200,30\ny,5,0\n",
        "Counts by site\n\nsite,a,b\nx,1200,30\n\ny,5,0\n\nSource: our survey\n",
        "site,a,Remarks,b\nx,1200,checked,30\ny,5,,0\n",
        "a,b,site\n1200,30,x\n5,0,y\n",
    ],
)
def test_other_spellings_of_one_table(read_text, text):
    profile = read_text(text)
    assert profile.nodes == ("x", "y")
    np.testing.assert_allclose(profile.rows * profile.sizes[:, None], [[1200, 30], [5, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("site,a\nx\0,1\n", "not a text file"),
        ("site,a,b\n", "no rows"),
        ("site,a,b\nx,1,2\ny,3", "line 3 .* cut off"),
        ("site,a,b\nx,1,2\ny", "line 3 .* cut off"),
        ("site,a,b\nx,1,NaN\ny,1,1\n", "node 'x', class 'b': 'NaN'"),
        ("site,a,b\nx,1,2\n,1,1\n", "line 3 has no site"),
        ("site,a,b,Total\nx,1,2,30\n", "'Total' is not the sum"),
    ],
)
def test_broken_text_is_refused(read_text, text, message):
    with pytest.raises(TopomixError, match=message):
        read_text(text)


def test_an_option_settles_an_ambiguous_decimal_mark(read_text):
    text = "site;a;b\nx;1.200;30\n"
    with pytest.raises(TopomixError, match="--decimal"):
        read_text(text)
    assert read_text(text, decimal=",").sizes == [1230]
    assert read_text(text, decimal=".").sizes == [31.2]


def test_an_option_settles_an_ambiguous_first_column(read_text):
    text = "ward,a,b\n" + "".join(f"{ward},1,2\n" for ward in (101, 102, 205, 206, 330))
    with pytest.raises(TopomixError, match="--node-column"):
        read_text(text)
    assert read_text(text, node_column="ward").nodes[0] == "101"
    assert read_text(text, node_column="none").columns == ("ward", "a", "b")


@pytest.mark.parametrize("index_col", [None, 0])
@pytest.mark.parametrize("name", ["clean.csv", "numbered-nodes.csv", "pandas-index.csv", "totals.csv"])
def test_a_dataframe_reads_as_its_file_does(name, index_col):
    from_file, from_frame = read_counts(TABLES / name), read_counts(pd.read_csv(TABLES / name, index_col=index_col))
    assert (from_frame.nodes, from_frame.columns) == (from_file.nodes, from_file.columns)
    np.testing.assert_array_equal(from_frame.rows, from_file.rows)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
@pytest.mark.parametrize("value", [-1.0, np.nan, np.inf])
def test_bad_values_in_memory_name_the_place(wrap, value):
    with pytest.raises(TopomixError, match="node '1', class '0'"):
        read_counts(wrap([[1, 2], [value, 3]]))


SAVERS = {
    "t.tsv": lambda table, path: table.to_csv(path, sep="\t"),
    **{f"t.csv.{ending}": pd.DataFrame.to_csv for ending in ("gz", "bz2", "xz", "zip")},
    "t.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1),
    "t.parquet": pd.DataFrame.to_parquet,
    "columns.parquet": lambda table, path: table.reset_index().to_parquet(path),
    "index.json.gz": lambda table, path: table.to_json(path, orient="index"),
    "split.json": lambda table, path: table.to_json(path, orient="split"),
    "columns.json": lambda table, path: table.reset_index().to_json(path),
    "records.json": lambda table, path: table.reset_index().to_json(path, orient="records"),
    "long.parquet": lambda table, path: table.stack().reset_index(name="count").to_parquet(path),
    "t.npy": lambda table, path: np.save(path, table),
}
NAMED = pd.DataFrame(COUNTS, pd.Index(["007", "NA", "Zoë", "1+1", "1e3", "a b"], name="site"), ["cat", "dog", "owl"])


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_file_whole_and_cut_off(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](NAMED, path)
    profile = read_counts(path)
    np.testing.assert_allclose(profile.rows * profile.sizes[:, None], COUNTS)
    assert profile.nodes == tuple("012345" if name == "t.npy" else NAMED.index)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(TopomixError, match="cut off"):
        read_counts(path)


def test_tables_past_the_limits_are_refused_without_being_held(tmp_path):
    with gzip.open(tmp_path / "tall.csv.gz", "wb", 1) as file:
        file.write(b"site,a,b\n" + b"".join(b"s%d,1,2\n" % k for k in range(50_000)) + b"x,1,2\n" * 5_100_000)
    with (tmp_path / "claims.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    tracemalloc.start()
    for name in ("tall.csv.gz", "claims.npy"):
        with pytest.raises(TopomixError, match="limit"):
            read_counts(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.mark.parametrize(
    "text",
    [
        ",client,label\n0,7,a\n1,7,a\n2,7,b\n3,9,b\n",
        "image_id,client,label\n10,7,a\n11,7,a\n12,7,b\n13,9,b\n",
        "label,client,count\na,7,2\nb,7,1\nb,9,1\n",
        "client,label,n_samples,share\n7,a,2,0.67\n7,b,1,0.33\n9,b,1,1\n",
        "client,label,count\n7,a,2\n7,b,1\n9,b,1\nTotal,a,2\nTotal,b,2\n",
        ",site,a,b\n0,7,2,1\n1,9,0,1\n",
        "node,a,b,num_samples\n7,2,1,3\n9,0,1,1\n",
        "label,7,9\na,2,0\nb,1,1\n",
    ],
)
def test_layouts_that_could_pass_for_others(read_text, text):
    profile = read_text(text)
    assert (profile.nodes, profile.columns) == (("7", "9"), ("a", "b"))
    np.testing.assert_allclose(profile.rows * profile.sizes[:, None], [[2, 1], [0, 1]])


def test_a_grouped_dataframe_and_a_column_that_may_be_a_feature(read_text):
    samples = pd.DataFrame({"client": [7, 7, 7, 9], "label": [0, 0, 1, 1], "size": [5, 6, 7, 8]})
    assert read_counts(samples.groupby(["client", "label"]).size().to_frame("count")).sizes.tolist() == [3, 1]
    with pytest.raises(TopomixError, match="'size' may or may not hold counts"):
        read_text(samples.to_csv(index=False))
