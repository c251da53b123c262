"""Each kind of column gives the features that it should, however it is spelt."""

import numpy as np
import pandas as pd
import pytest
from tables import customers, save, with_column

from cp_benchmark.data.columns.numbers import fit_scale, scaled
from cp_benchmark.data.freezing import revealed
from cp_benchmark.data.readers import ReadOptions, load, text
from cp_benchmark.data.schema import encode, feature_names
from cp_benchmark.data.task import load_task
from cp_plugins import InputError, TooLargeError
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import limits

NO_EDGES = pd.DataFrame({"source": [], "target": []})


def graph(values):
    labels = np.arange(len(values)) % 2
    return pd.DataFrame({"id": range(len(values)), "label": labels, "v": list(values)}), NO_EDGES


def features(source, target=None, folder=None, **options):
    graphs = [graph(source), graph(source if target is None else target)]
    if folder:
        graphs = [save(folder / name, tables) for name, tables in zip("st", graphs, strict=True)]
    task = load_task(*graphs, ReadOptions(**options))
    names = feature_names(
        revealed(task.schema, load(graphs[1], ReadOptions(**options))), task.target.num_features
    )
    return task.schema["fields"][0]["kind"], pd.DataFrame(dense(task.target.matrix), columns=names)


def standard(values):
    return (values - np.mean(values)) / np.std(values)


DAYS = pd.date_range("2018-01-03", periods=30, freq="37D")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d-%m-%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d. %m. %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%m/%d/%Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_in_any_spelling_are_points_in_time(spelling, tmp_path):
    kind, found = features(DAYS.strftime(spelling), DAYS.strftime("%Y-%m-%d"), tmp_path)
    assert kind == "date"
    np.testing.assert_allclose(found["v"], standard(np.arange(30)), atol=1e-5)
    pd.testing.assert_frame_equal(found, features(DAYS)[1])


def test_an_ambiguous_or_impossible_date_is_named():
    days = pd.to_datetime([f"2020-{m:02d}-{d:02d}" for m in (1, 5, 9) for d in (2, 7, 11)])
    with pytest.raises(InputError, match=r"'02/01/2020'.*--dates dmy"):
        features(days.strftime("%d/%m/%Y"))
    pd.testing.assert_frame_equal(
        features(days.strftime("%d/%m/%Y"), dates="dmy")[1], features(days)[1]
    )
    for wrong in ("31.02.2019", "soon", "02.25.2019"):
        with pytest.raises(InputError, match=f"node '30': '{wrong}'.*not a date"):
            features([*DAYS.strftime("%d.%m.%Y"), wrong])


def test_a_later_export_counts_its_dates_back_from_its_own_latest():
    found = features(DAYS, DAYS + pd.Timedelta(days=7 * 300))[1]
    np.testing.assert_allclose(found["v"], standard(np.arange(30)), atol=1e-5)


@pytest.mark.parametrize(
    "join", [";".join, ", ".join, "|".join, repr, lambda tags: str(np.array(tags)), list]
)
def test_tags_in_any_spelling(join):
    lists = [
        ["red", "dark blue"],
        ["dark blue"],
        ["green", "red"],
        ["red", "green", "dark blue"],
    ] * 3
    kind, found = features([join(tags) for tags in lists])
    assert kind == "tags"
    for tag in ("red", "green", "dark blue"):
        assert found[f"v has {tag!r}"].tolist() == [tag in tags for tags in lists]


def test_text_gives_the_words_that_both_graphs_use():
    source = [f"Ticket {k}: {word} Café" for k, word in enumerate(["refund now", "thanks"] * 3)]
    kind, found = features([*source, "Other"], ["REFUND, please", None, "cafe\u0301 thanks"])
    assert kind == "text"
    assert found.to_dict("list") == {
        "v has 'café'": [0, 0, 1],
        "v has 'refund'": [1, 0, 0],
        "v has 'thanks'": [0, 0, 1],
    }
    assert features(["New York, USA", "Paris, France"] * 5)[0] == "category"
    assert features(["a;b", "b;c", "a;c"] * 5, categorical="v")[0] == "category"


@pytest.mark.parametrize(
    "join",
    [
        list,
        lambda v: str(v.tolist()),
        str,
        lambda v: ",".join(map(str, v)),
        lambda v: " ".join(map(str, v)),
    ],
)
def test_vectors_in_any_spelling(join, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 4)).round(3)
    kind, found = features(list(map(join, vectors)), folder=None if join is list else tmp_path)
    assert kind == "vector"
    np.testing.assert_allclose(found, (vectors - vectors.mean(0)) / vectors.std(0), atol=1e-5)


def test_a_vector_of_another_length_is_named():
    with pytest.raises(InputError, match=r"node '2'.*not a list of 3 numbers"):
        features(["[0.5, 1, 2]", "[1.5, 1, 0]", "[1.5, 1]"])


def test_a_heavy_tail_is_logged_and_a_normal_column_is_not():
    z = np.random.default_rng(0).normal(size=400)
    assert np.corrcoef(features(np.exp(3 * z))[1]["v"], z)[0, 1] > 0.98
    np.testing.assert_allclose(features(50 + z)[1]["v"], standard(z), atol=1e-4)


def test_a_wild_cell_changes_no_other_cell():
    z = np.random.default_rng(0).normal(size=200)
    clean, wild = features(z)[1]["v"], features(z, [999999, *z[1:]])[1]["v"]
    np.testing.assert_allclose(wild[1:], clean[1:], atol=0.02)
    assert wild[0] < 5
    task, notes = load_task(graph(z), graph(z)), []
    assert encode(load(graph([999999, *z[1:]])), task.schema, notes).matrix.max() < 5
    assert "1 extreme values of 'v'" in notes[0]


def test_codes_that_do_not_carry_over_are_used_for_their_groups():
    rng = np.random.default_rng(0)
    sizes = rng.dirichlet(np.full(30, 2.0), 2)
    first, second = (rng.choice(30, 3000, p=p) for p in (sizes[0], np.roll(sizes[0], 11)))
    assert features(first, first[::-1])[0] == "number"
    assert features(first, first + 100)[0] == "group"
    assert features([f"a{k}" for k in first], [f"b{k}" for k in first])[0] == "group"
    assert features([f"a{k}" for k in first], [f"a{k}" for k in second])[0] == "group"
    ages = rng.normal(40, 8, 3000).round()
    assert features(ages, ages + 12)[0] == "number"


def test_a_groups_features_by_hand():
    def branch(prefix):
        tables = customers(0, 60)
        return with_column(
            tables, "v", lambda y, rng: [f"{prefix}{k}" for k in rng.integers(3, size=60)]
        )

    task = load_task(branch("a"), branch("b"))
    values, links = branch("b")[0].v.to_numpy(), task.target.links.toarray() > 0
    alike = (links & (values[:, None] == values)).sum(1) / np.maximum(links.sum(1), 1)
    np.testing.assert_allclose(task.target.matrix[:, -1], standard(alike), atol=1e-5)


def test_reading_respects_a_containers_memory_limit(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    with pytest.raises(TooLargeError):
        text.read_text(tmp_path / "memory.max")


@pytest.mark.parametrize("never", ["9999-12-31", "0000-00-00 00:00:00", "31.12.9999"])
def test_a_databases_date_for_never_is_an_empty_cell(never):
    days = list(DAYS.strftime("%Y-%m-%d"))
    pd.testing.assert_frame_equal(features([*days, never])[1], features([*days, None])[1])


def test_a_frames_index_holds_the_ids_if_the_edges_use_it():
    nodes = pd.DataFrame({"name": ["ann", "bo"], "label": [0, 1]}, [7, 9])
    for ends, ids in (([7, 9], ["7", "9"]), (["ann", "bo"], ["ann", "bo"])):
        assert list(load((nodes, pd.DataFrame([ends], columns=["from", "to"]))).ids) == ids


@pytest.mark.parametrize("respelt", ["Zu\u0308rich", "ZÜRICH", "Zürich.", "\uff3aürich"])
def test_a_stray_spelling_of_a_category_is_that_category(respelt):
    nodes, edges = customers(0)
    clean = nodes.assign(city=["Zürich", "Oslo"] * 80)
    typed = clean.assign(city=[respelt, *clean.city[1:]])
    tasks = [load_task((table, edges), (table, edges)) for table in (clean, typed)]
    assert tasks[0].hashes == tasks[1].hashes


def test_centred_numbers_keep_their_zeros_so_that_hashes_agree_between_machines():
    values = np.array([0.1, 0.2, -0.3, 0.0])
    assert values.mean() != 0
    assert scaled(values, fit_scale(values, values[:0]))[3, 0] == 0
