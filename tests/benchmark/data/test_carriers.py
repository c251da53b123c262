"""One value has one meaning, whether a data frame, its CSV or its Parquet carried it."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cp_benchmark.data.columns.dates import _in_zone
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.typed import plain_cells
from cp_benchmark.data.task import load_task
from cp_plugins.encodings.tamed import dense

ROWS = 24
NO_EDGES = pd.DataFrame({"source": [], "target": []})
START = pd.Timestamp("2021-03-01")


def arrow(values, kind):
    return pd.Series(values, dtype=pd.ArrowDtype(kind))


def moments(k):
    return pd.Series(START + pd.to_timedelta(k * 31, "h"))


TYPES = {
    "int8": lambda k: pd.Series(k % 100, dtype="int8"),
    "uint64": lambda k: pd.Series(k, dtype="uint64"),
    "Int64": lambda k: pd.Series(k, dtype="Int64"),
    "float32": lambda k: pd.Series(k / 8, dtype="float32"),
    "Float64": lambda k: pd.Series(k / 8, dtype="Float64"),
    "sparse": lambda k: pd.Series(k / 8).astype(pd.SparseDtype(float, 0)),
    "bool": lambda k: pd.Series(k % 2 == 0),
    "boolean": lambda k: pd.Series(k % 2 == 0, dtype="boolean"),
    "text": lambda k: pd.Series([f"shop {n % 3}" for n in k], dtype="string"),
    "category": lambda k: pd.Series([f"shop {n % 3}" for n in k], dtype="category"),
    "interval": lambda k: pd.Series(pd.arrays.IntervalArray.from_arrays(k % 3, k % 3 + 1)),
    "datetime": moments,
    "zoned": lambda k: moments(k).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "period": lambda k: moments(k).dt.to_period("D"),
    "duration": lambda k: pd.Series(pd.to_timedelta(k * 4000, "s")),
    "decimal": lambda k: pd.Series([Decimal(int(n)) / 4 for n in k]),
    "vector": lambda k: pd.Series([np.array([n / 8, n % 5 + 0.5, -1.5 * n]) for n in k]),
    "arrow date": lambda k: arrow(moments(k).dt.date, pa.date32()),
    "arrow int": lambda k: arrow(k, pa.int32()),
    "arrow bool": lambda k: arrow(k % 2 == 0, pa.bool_()),
    "arrow duration": lambda k: arrow(pd.to_timedelta(k * 4000, "s"), pa.duration("ms")),
}
IDS = {
    "uuid": lambda k: uuid.UUID(int=k + 2**100),
    "decimal": lambda k: Decimal(k + 1000).quantize(Decimal("0.00")),
    "float": lambda k: float(k + 1000),
}


def table(values, **others):
    return pd.DataFrame({"id": range(ROWS), "label": np.arange(ROWS) % 2, "v": values} | others)


def carriers(nodes, folder):
    nodes.to_csv(folder / "nodes.csv", index=False)
    sparse = [name for name, kind in nodes.dtypes.items() if isinstance(kind, pd.SparseDtype)]
    whole = nodes.assign(**{name: nodes[name].sparse.to_dense() for name in sparse})
    whole.to_parquet(folder / "nodes.parquet", index=False)
    return nodes, folder / "nodes.csv", folder / "nodes.parquet"


def read(source, target=None):
    task = load_task((source, NO_EDGES), (source if target is None else target, NO_EDGES))
    return task.schema["fields"][0]["kind"], dense(task.target.matrix), task.notes


@pytest.mark.parametrize("kind", TYPES)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16), gap=st.booleans())
def test_a_frame_its_csv_and_its_parquet_give_the_same_features(kind, tmp_path_factory, seed, gap):
    values = TYPES[kind](np.random.default_rng(seed).choice(900, ROWS, replace=False))
    if gap and kind not in ("int8", "uint64", "bool", "interval"):
        values = values.where(np.arange(ROWS) != 3)
    frame, *files = carriers(table(values), tmp_path_factory.mktemp("carriers"))
    meant, expected, _ = read(frame)
    for file in files:
        found, features, _ = read(frame, file)
        assert found == meant == read(file)[0]
        np.testing.assert_allclose(features, expected, atol=1e-4, err_msg=file.name)


def test_truth_is_one_class_however_it_is_spelt(tmp_path):
    nodes = table(np.arange(ROWS), label=np.arange(ROWS) % 2 == 1)
    found = [list(load((own, NO_EDGES)).labels) for own in carriers(nodes, tmp_path)]
    assert found[0] == found[1] == found[2] and len(set(found[0])) == 2


@pytest.mark.parametrize("kind", IDS)
def test_ids_of_any_type_match_the_edges_of_a_csv(kind, tmp_path):
    ids = list(map(IDS[kind], range(ROWS)))
    pd.DataFrame({"source": ids[:-1], "target": ids[1:]}).to_csv(tmp_path / "e.csv", index=False)
    graph = load((table(np.arange(ROWS), id=ids), tmp_path / "e.csv")).graph
    assert (graph.num_nodes, graph.num_edges) == (ROWS, ROWS - 1)


def test_a_category_of_whole_numbers_is_no_quantity(tmp_path):
    frame, _, parquet = carriers(table(pd.Categorical(np.arange(ROWS) % 3 * 50)), tmp_path)
    assert read(frame)[0] == read(parquet)[0] == "category"


NUMBERS = np.arange(ROWS) * 437.25 + 1000
DAYS = pd.date_range("2019-12-20", periods=ROWS, freq="17D")
WIDE = str.maketrans("0123456789.", "０１２３４５６７８９．")


@pytest.mark.parametrize(
    ("plain", "spelt"),
    [
        (NUMBERS, [f"${n:,.2f}" for n in NUMBERS]),
        (np.arange(ROWS), [f"{n}%" for n in range(ROWS)]),
        (NUMBERS, [str(n).translate(WIDE) for n in NUMBERS]),
        (DAYS, [f"{day.year}年{day.month:02}月{day.day:02}日" for day in DAYS]),
        (DAYS, DAYS.strftime("%Y-%m-%d 00:00:00 GMT")),
    ],
    ids=["money", "percent", "full-width", "japanese-date", "zone-name"],
)
def test_ordinary_spellings(plain, spelt):
    (meant, expected, _), (found, features, _) = read(table(plain)), read(table(spelt))
    assert found == meant
    np.testing.assert_allclose(features, expected, atol=1e-4)


BIRTHS = pd.date_range("1945-03-14", periods=ROWS, freq="800D")


@pytest.mark.parametrize(
    ("days", "spelt"),
    [
        (BIRTHS, BIRTHS.strftime("%m/%d/%y")),
        (DAYS, (DAYS - pd.Timestamp("1899-12-30")).days),
    ],
    ids=["two-digit-years", "excel-serials"],
)
def test_a_target_may_spell_its_dates_another_way(days, spelt):
    source = table(days.strftime("%Y-%m-%d"))
    np.testing.assert_allclose(read(source, table(spelt))[1], read(source)[1], atol=1e-4)


def test_dates_beyond_the_range_of_nanoseconds_keep_their_order():
    kind, features, _ = read(table([f"{1400 + 40 * k}-06-15" for k in range(ROWS)]))
    assert kind == "date" and (np.diff(features[:, 0]) > 0).all()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("1400-06-15", "1400-06-15"),
        ("29 February 2400 12:00 -1200", "2400-03-01"),
        ("2020-01-01 12:00:00.1234 +1200", "2020-01-01T00:00:00.1234"),
    ],
)
def test_a_far_date_is_the_right_day(text, meant):
    expected = (np.datetime64(meant, "us") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    assert _in_zone(pd.Series([text], dtype=object), "", False)[0] == pytest.approx(expected)


def test_a_times_text_does_not_depend_on_the_version_of_pandas():
    texts = [plain_cells("", "t", pa.array(DAYS.as_unit(unit))) for unit in ("ns", "us")]
    assert texts[0] == texts[1]


def test_sparks_date_for_never_is_an_empty_cell(tmp_path):
    days = list(DAYS[:-1].to_pydatetime())
    columns = {"id": range(ROWS), "label": np.arange(ROWS) % 2}
    columns["v"] = pa.array([*days, datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    path = tmp_path / "nodes.parquet"
    pyarrow.parquet.write_table(
        pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    np.testing.assert_allclose(read(path)[1], read(table([*days, None]))[1], atol=1e-4)


def test_sparks_escaped_quotes(tmp_path):
    (tmp_path / "nodes.csv").write_text('id,label,v\n1,"the \\"big\\", one",2\n2,small,3\n')
    assert load((tmp_path / "nodes.csv", NO_EDGES)).classes == ["small", 'the "big", one']


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("cp1251", ["покупатель", "продавец"]), ("cp932", ["お客様です", "販売店です"])],
)
def test_the_encoding_is_chosen_and_named_or_given(encoding, classes, tmp_path):
    path = tmp_path / "nodes.csv"
    table(NUMBERS, label=classes * (ROWS // 2)).to_csv(path, index=False, encoding=encoding)
    chosen = load((path, NO_EDGES))
    assert chosen.classes == classes and any("was read as" in note for note in chosen.notes)
    stated = load((path, NO_EDGES), ReadOptions(encoding="latin-1"))
    assert set(stated.classes) == {c.encode(encoding).decode("latin-1").strip() for c in classes}


def test_an_ignored_column_is_never_parsed(tmp_path):
    nested = pa.array([[("k", n)] for n in range(ROWS)], pa.map_(pa.string(), pa.int8()))
    columns = pa.Table.from_pandas(table(NUMBERS)).append_column("nested", nested)
    pyarrow.parquet.write_table(columns, tmp_path / "nodes.parquet")
    (tmp_path / "nodes.csv").write_text('id,label,v,odd:int\n1,a,2,"1,234"\n2,b,3,\n')
    for name, ignored in (
        ("nodes.parquet", "nested"),
        ("nodes.csv", "odd"),
        ("nodes.csv", "odd:int"),
    ):
        dataset = load((tmp_path / name, NO_EDGES), ReadOptions(ignore=[ignored]))
        assert list(dataset.columns) == ["v"]


@pytest.mark.parametrize(
    ("other", "named"), [("basic.", True), ("ｂａｓｉｃ", True), ("basic+", False)]
)
def test_labels_that_only_look_alike_are_named(other, named):
    nodes = pd.DataFrame({"id": [1, 2, 3], "label": ["basic", other, "plus"]})
    notes = load((nodes, pd.DataFrame({"source": [1], "target": [2]}))).notes
    assert any("look alike" in note for note in notes) == named
