import json
import sys

import numpy as np
import pyarrow as pa
import pytest

from kgjax.data import load_graph, read_names
from kgjax.errors import UserError

FACTS = [("007", "works for", "MI6"), ("MI6", "in", "London")]
RECORDS = [{"Target": t, "source": h, "type": r, "more": [1]} for h, r, t in FACTS]
COLUMNS = dict(zip(["head", "relation", "tail"], map(list, zip(*FACTS, strict=True)), strict=True))
LINES = "".join(json.dumps(record) + "\n\n" for record in RECORDS)
JSON_FILES = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "lines": LINES,
    "rows.jsonl": "\n".join(map(json.dumps, FACTS)),
    "records.json": json.dumps(RECORDS, indent=1),
    "records.jsonl": json.dumps(RECORDS),
    "rows.json": json.dumps(FACTS),
    "wrapped.json": json.dumps({"nodes": [{"id": "007"}], "links": RECORDS}),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({name: dict(enumerate(c)) for name, c in COLUMNS.items()}),
    "split.json": json.dumps({"columns": ["o", "p", "s"], "data": [f[::-1] for f in FACTS]}),
}


@pytest.mark.parametrize("name", JSON_FILES)
def test_json(write, rows_of, name):
    assert rows_of(write(JSON_FILES[name], name)) == FACTS


def test_json_numbers_keep_their_spelling(write, rows_of):
    path = write('{"head": 7.0, "relation": 1e3, "tail": 9007199254740993}', "facts.jsonl")
    assert rows_of(path) == [("7.0", "1e3", "9007199254740993")]


@pytest.mark.parametrize("bad", ['{"source": "a",', "7", '{"source": ["a"]}', '{"source": null}'])
def test_bad_json_lines_are_named_or_counted(write, bad):
    path = write(LINES + bad, "facts.jsonl")
    with pytest.raises(UserError, match=r"line 5: .*--bad_rows"):
        load_graph(path)
    assert load_graph(path, bad_rows="skip").summary()["left_out"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.json", "line 2: not JSON"), ("a.parquet", "Parquet"), ("a.tar.gz", "Unpack")],
)
def test_damaged_files(write, name, message):
    with pytest.raises(UserError, match=message):
        load_graph(write("[\n{,", name))


@pytest.mark.parametrize(
    "source",
    [
        FACTS,
        set(FACTS),
        [list(COLUMNS), *FACTS],
        RECORDS,
        COLUMNS,
        pa.table(COLUMNS),
        np.array(FACTS),
    ],
    ids=["list", "set", "with header", "dicts", "columns", "arrow", "numpy"],
)
def test_python_objects(rows_of, source):
    assert rows_of(source) == FACTS


def test_a_list_is_taken_exactly(rows_of):
    rows = [("h", "r", "t"), (" a ", "relation", '"b"')]
    assert rows_of(iter(rows)) == rows
    with pytest.raises(UserError, match="row 1: 1 field"):
        rows_of([("# a",), *rows])


def test_pandas(rows_of, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(COLUMNS, index=[5, 9])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    saved = [tmp_path / "a.csv", tmp_path / "a.parquet"]
    for source in [frame.astype("category"), frame.set_index("head"), pd.DataFrame(FACTS), *saved]:
        assert rows_of(source) == FACTS
    assert len(load_graph([frame[:1], frame[1:]]).train) == 2


def test_pandas_numbers_and_gaps(rows_of):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"head": [7, None], "relation": ["r", 2], "tail": [2**53 + 1, 1]})
    with pytest.raises(UserError, match="row 2: the head has no value"):
        rows_of(frame)
    assert rows_of(frame, bad_rows="skip") == [("7", "r", "9007199254740993")]


def test_a_weight_is_never_taken_for_a_tail(rows_of):
    with pytest.raises(UserError, match="--columns"):
        rows_of({"a": ["x"], "b": ["y"], "weight": [0.5]})


def test_polars(rows_of):
    assert rows_of(pytest.importorskip("polars").DataFrame(COLUMNS)) == FACTS


def test_networkx(rows_of, notes):
    nx = pytest.importorskip("networkx")
    assert rows_of(nx.DiGraph([(h, t, {"label": r, "weight": 1}) for h, r, t in FACTS])) == FACTS
    keyed = nx.MultiDiGraph([(h, t, r, {}) for h, r, t in FACTS])
    keyed.add_node("alone")
    assert rows_of(keyed) == FACTS
    assert "1 isolated node" in notes.text


@pytest.fixture
def workbook(tmp_path):
    pytest.importorskip("python_calamine")

    def workbook(**sheets):
        with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "facts.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number + 1, 1, row)
        return tmp_path / "facts.xlsx"

    return workbook


def test_excel(workbook, rows_of):
    path = workbook(notes=[["Read me"]], facts=[["Title"], [], list(COLUMNS), [7, " r ", "007"]])
    assert rows_of(path) == [("7", "r", "007")]
    with pytest.raises(UserError, match="row 3: the tail has no value"):
        rows_of(workbook(facts=[list(COLUMNS), ["a", "r"]]))
    with pytest.raises(UserError, match="sheets 'a', 'b'"):
        rows_of(workbook(a=FACTS, b=FACTS))


NTRIPLES = (
    "<http://a.org/St.Louis> <http://a.org/in> <http://a.org/U.S.> .\n"
    '<http://a.org/U.S.> <http://www.w3.org/2000/01/rdf-schema#label> "The U.S. . "@en .\n'
)


@pytest.mark.parametrize("name", ["a.nt", "a.ttl", "a"])
def test_rdf_keeps_whole_terms_and_counts_literals(write, name):
    pytest.importorskip("pyoxigraph")
    summary = load_graph(write(NTRIPLES, name)).summary()
    assert summary["sample"] == [["http://a.org/St.Louis", "http://a.org/in", "http://a.org/U.S."]]
    assert summary["inputs"][0]["left_out"] == {"literal": 1}
    assert read_names(write(NTRIPLES, name)) == {"http://a.org/U.S.": "The U.S. . "}


def test_rdf_faults(write, rows_of):
    pytest.importorskip("pyoxigraph")
    content = "\n" + NTRIPLES + "<http://a.org/x> oops .\n" + NTRIPLES
    for name in ("a.nt", "a.ttl"):
        with pytest.raises(UserError, match="line 4"):
            rows_of(write(content, name))
    assert len(rows_of(write(content, "a.nt"), bad_rows="skip")) == 2


def test_anonymous_nodes_get_the_same_label_each_time(write, rows_of):
    pytest.importorskip("pyoxigraph")
    path = write("@prefix : <a:> .\n:x :p [] .", "f.ttl")
    assert rows_of(path) == [("a:x", "a:p", "_:f#1")]


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(UserError, match=r'pip install "\.\[rdf\]"'):
        load_graph(write(NTRIPLES, "a.nt"))


@pytest.mark.parametrize(
    ("train", "message"),
    [("2\n1 0 0\n", "number of rows"), ("1\n1 2 0\n", "id 2"), ("1\n1 0\n", "three ids")],
)
def test_openke(write, rows_of, tmp_path, train, message):
    write("2\nNew York→1\n007→0\n", "entity2id.txt")
    write("1\nin 0\n", "relation2id.txt")
    assert rows_of(write("1\n1 0 0\n", "test2id.txt")) == [("New York", "in", "007")]
    write("1\n0 1 0\n", "train2id.txt")
    assert load_graph(tmp_path).test.tolist() == [[1, 0, 0]]
    write(train, "train2id.txt")
    with pytest.raises(UserError, match=message):
        load_graph(tmp_path)
