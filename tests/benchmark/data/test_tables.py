"""Tables as people really save them: the same graph, or one clear message."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK

from cp_benchmark.data.readers import ReadOptions, load, text
from cp_benchmark.data.schema import encode
from cp_benchmark.data.task import load_task
from cp_plugins import InputError, TooLargeError

NODES = """id,label,size,colour
1,café,1.5,red
2,tea,2.25,blue
3,,,red
4,café,-4,blue
10,tea,0.125,red
"""
EDGES = """source,target,weight
1,2,0.5
2,3,1
4,10,2.5
"""


def write(folder, nodes=NODES, edges=EDGES):
    folder.mkdir(exist_ok=True)
    for name, content in (("nodes.csv", nodes), ("edges.csv", edges)):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def meaning(folder, **options):
    dataset = load(folder, ReadOptions(**options))
    columns = {name: [None if pd.isna(v) else v for v in c] for name, c in dataset.columns.items()}
    labels = [None if pd.isna(v) else v for v in dataset.labels]
    return list(dataset.ids), labels, columns, dataset.graph.links.toarray().tolist()


def lines(change):
    return lambda t: "".join(change(k, line) + "\n" for k, line in enumerate(t.splitlines()))


def quoted(t):
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows(csv.reader(t.splitlines()))
    return out.getvalue()


FORMS = {
    "utf-8-bom": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16-be-without-bom": lambda t: t.encode("utf-16-be"),
    "windows-1252": lambda t: ("Données\n" + t).encode("cp1252"),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no-final-newline": str.rstrip,
    "tabs": lambda t: t.replace(",", "\t"),
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal-commas": lambda t: t.replace(",", ";").replace(".", ","),
    "sep-line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "header-case-and-spaces": lines(lambda k, s: s if k else f" {s.upper().replace(',', ' , ')} "),
    "spaces-after-commas": lambda t: t.replace(",", ", "),
    "title-rows": lambda t: 'Export of "the graph", 2024\n,,\n\n' + t,
    "empty-rows": lines(lambda k, s: s + "\n\n,,\n  "),
    "pandas-index": lines(lambda k, s: f"{k - 1 if k else ''},{s}"),
    "pandas-index-saved-twice": lines(lambda k, s: f"{k},{k},{s}" if k else f",Unnamed: 0,{s}"),
    "trailing-delimiter": lines(lambda k, s: s + ","),
    "float-ids": lambda t: re.sub(
        r"(?m)^(\d+),(\d+(?=,))?", lambda m: f"{m[1]}.0," + (f"{m[2]}.0" if m[2] else ""), t
    ),
    "quoted": quoted,
    "repeated-row": lambda t: t + t.splitlines()[1] + "\n",
    "concatenated": lambda t: t + t,
}


def test_a_clean_folder(tmp_path):
    ids, labels, columns, links = meaning(write(tmp_path))
    assert ids == ["1", "2", "3", "4", "10"]
    assert labels == ["café", "tea", None, "café", "tea"]
    assert columns == {
        "size": [1.5, 2.25, None, -4, 0.125],
        "colour": ["red", "blue", "red", "blue", "red"],
    }
    assert (links[0][1], links[1][0], links[4][3], np.count_nonzero(links)) == (0.5, 0.5, 2.5, 6)


@pytest.mark.parametrize("file", ["nodes", "edges"])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_graph(form, file, tmp_path):
    changed = {file: FORMS[form]({"nodes": NODES, "edges": EDGES}[file])}
    assert meaning(write(tmp_path / "saved", **changed)) == meaning(write(tmp_path / "clean"))


@pytest.mark.parametrize("suffix", ["tsv", "parquet"])
def test_other_file_types(suffix, tmp_path):
    for name, content in (("nodes", NODES), ("edges", EDGES)):
        frame, path = pd.read_csv(io.StringIO(content)), tmp_path / f"{name}.{suffix}"
        frame.index = frame.index[::-1].to_numpy()
        frame.to_parquet(path) if suffix == "parquet" else frame.to_csv(path, sep="\t")
    assert meaning(tmp_path) == meaning(write(tmp_path / "clean"))


def test_reverses_and_self_loops_change_nothing(tmp_path):
    more = EDGES + "2,1,0.5\n3,3,7\n"
    assert meaning(write(tmp_path / "a", edges=more)) == meaning(write(tmp_path / "b"))


@pytest.mark.parametrize(
    ("rule", "weight"), [(None, 3), ("min", 0.5), ("mean", 1.75), ("sum", 3.5)]
)
def test_two_directions_with_unequal_weights_are_merged(rule, weight, tmp_path):
    dataset = load(write(tmp_path, edges=EDGES + "2,1,3\n"), ReadOptions(merge=rule))
    assert (dataset.graph.links[0, 1], dataset.graph.links[1, 2]) == (weight, 1)
    assert any("line 2" in note and "--merge" in note for note in dataset.notes)


def test_a_feature_with_a_labels_name_is_not_trained_on(tmp_path):
    source = write(tmp_path / "s", NODES.replace("label", "churned").replace("colour", "category"))
    target = write(tmp_path / "t", "id,size,category\n1,2,red\n2,3,blue\n", "u,v\n1,2\n")
    with pytest.raises(InputError, match=r"'category'.*churned.*--label-column"):
        load_task(source, target)
    assert load_task(source, target, ReadOptions(label_column="churned")).classes == ["café", "tea"]


def test_ids_and_labels_stay_as_typed(tmp_path):
    nodes = "node,class\n007,01\n7,1\nNA,NA\n1.10,1\n1.1,1\n1.0,1\n90071992547409931,1e3\n"
    ids, labels, _, links = meaning(write(tmp_path, nodes, "from,to\n007,NA\n1.0,1.10\n"))
    assert ids == ["007", "7", "NA", "1.10", "1.1", "1.0", "90071992547409931"]
    assert labels == ["01", "1", "NA", "1", "1", "1", "1e3"]
    assert (links[0][2], links[1][2], links[5][3]) == (1, 0, 1)


def test_options_name_other_columns(tmp_path):
    nodes, edges = (
        NODES.replace("id,label", "Paper No,topic"),
        EDGES.replace("source,target,weight", "a,b,n"),
    )
    options = {"id": "paper no", "label": "topic", "source": "a", "target": "b", "weight": "n"}
    named = meaning(
        write(tmp_path / "a", nodes, edges), **{f"{k}_column": [v] for k, v in options.items()}
    )
    assert named == meaning(write(tmp_path / "b"))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "2,345.5"], {}, [1234, 2345.5]),
        (["1.234,5", "1.234"], {}, [1234.5, 1234]),
        (["1,234", "7"], {"decimal": "."}, [1234, 7]),
        (["1,250", "7"], {"decimal": ","}, [1.25, 7]),
        (["TRUE", "false"], {}, [1, 0]),
        (["N/A", "−2"], {}, [None, -2]),
        (["1", "2"], {"categorical": ["v"]}, ["1", "2"]),
    ],
)
def test_numbers(cells, options, expected, tmp_path):
    nodes = f'id,label,v\n1,a,"{cells[0]}"\n2,b,"{cells[1]}"\n'
    assert meaning(write(tmp_path, nodes, "u,v\n1,2\n"), **options)[2]["v"] == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": EDGES + "\n\n1,99,1\n"}, "edges.csv, line 7: unknown node '99'"),
        (
            {"edges": "Title\n" + EDGES + "1,3,-1\n"},
            "edges.csv, line 6: the weight '-1' is negative",
        ),
        ({"edges": EDGES + "1,3,\n"}, "line 5: the weight is empty"),
        ({"edges": EDGES + "1,3,heavy\n"}, "line 5: 'heavy'"),
        ({"edges": EDGES + "1,"}, "edges.csv, line 5: 2 cells.*cut off"),
        ({"edges": "left,right\n2,3\n"}, "edges.csv, line 1: no header.*--source-column"),
        (
            {"nodes": NODES + "2,café,2.25,blue\n"},
            "nodes.csv, line 7: conflicting.*line 3.*'label'",
        ),
        ({"nodes": NODES + "2,tea,2.5,blue\n"}, "line 7: conflicting.*'size'"),
        (
            {"nodes": NODES + '5,"two\nlines",1,red\n6,tea,big,red\n'},
            "line 9: 'big' in the numeric column 'size'",
        ),
        ({"nodes": NODES + "5,tea,inf,red\n"}, "line 7.*infinite"),
        ({"nodes": NODES + "5,tea,12%,red\n"}, "line 7: '12%'"),
        ({"nodes": NODES + "5,tea"}, "nodes.csv, line 7: 2 cells.*cut off"),
        ({"nodes": NODES + '5,tea,1,"re'}, "line 7: a quote.*cut off"),
        ({"nodes": NODES + "5,tea,1,5,red\n"}, "line 7: 5 cells"),
        ({"nodes": NODES + ",tea,1,red\n"}, "line 7: the id is empty"),
        ({"nodes": NODES + "Total,,3,\n"}, "line 7.*totals"),
        (
            {"nodes": NODES.encode("utf-16")[:-1]},
            "line 6: a byte is not valid in utf-16",
        ),
        ({"nodes": NODES.replace("colour", "Size")}, "line 1: two columns are named"),
        ({"nodes": NODES.replace("colour", "labels")}, "line 1: both.*--label-column"),
        ({"nodes": 'id,v\n1,"1,234"\n'}, "line 2: '1,234'.*--decimal"),
        ({"nodes": ""}, "nodes.csv: the file is empty"),
        ({"nodes": "id,label\n"}, "no nodes"),
        ({"nodes": NODES.replace("tea", "café")}, "only one class"),
        ({"nodes": NODES.replace("label", "topic")}, "no labels.*--label-column"),
        ({"nodes": NODES.replace("size,colour", "a,b")}, "share no feature.*a, b.*size, colour"),
    ],
)
def test_wrong_files_get_one_message(files, message, tmp_path, cli):
    error = cli.fails(
        "run", "--source", write(tmp_path / "s", **files), "--target", write(tmp_path / "t")
    )
    assert re.search(message, error), error
    assert error.count("\n") == 1


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "GROWTH", 10**15)
    with pytest.raises(TooLargeError, match="GB is free"):
        load(write(tmp_path))


def test_features_match_by_name_and_are_scaled_as_stated(tmp_path):
    source = "id,label,pay,count,category,note\n"
    source += "1,a,1000,0,x,p\n2,b,3000,0,x,q\n3,a,,3,y,r\n4,b,2000,0,y,s\n"
    target = "Category,id,extra,count,pay,note\ny,1,5,0,2000,t\nz,2,5,1,,u\n"
    task = load_task(write(tmp_path / "s", source, "u,v\n"), write(tmp_path / "t", target, "u,v\n"))
    z = 1000 / np.std([1000, 3000, 2000, 2000])
    # count, pay, pay is empty, category x, category y
    expected = [[0, -z, 0, 1, 0], [0, z, 0, 1, 0], [3, 0, 1, 0, 1], [0, 0, 0, 0, 1]]
    np.testing.assert_allclose(task.source.graph.matrix, expected, rtol=1e-6)
    np.testing.assert_allclose(task.target.matrix, [[0, 0, 0, 0, 1], [1, 0, 1, 0, 0]])
    assert task.truth is None  # its column "category" is a feature, as in the source
    for word in ("extra", "'note'", "rare or absent", "empty numeric"):
        assert any(word in note for note in task.notes), word
    with pytest.raises(InputError, match=r"lacks.*pay"):
        encode(load(write(tmp_path / "third")), task.schema, [])


def test_featureless_graphs_use_degrees(tmp_path, cli):
    folder = write(tmp_path, "id,label\n1,hub\n2,leaf\n3,leaf\n", "u,v\n1,2\n1,3\n")
    cli("run", "--source", folder, "--target", folder, *QUICK)
    first = load_task(folder, folder).target.matrix[:, :3]
    hub, leaf = [np.log(3), 1, np.log(2)], [np.log(2), 0.5, np.log(3)]
    np.testing.assert_allclose(first, [hub, leaf, leaf], rtol=1e-6)
    assert "degree features" in cli.err


def test_a_third_graph_is_treated_alike_and_formulas_stay_text(tmp_path, cli):
    nodes = (
        NODES.replace("tea", "=1+1").replace("\n10,", "\n@SUM(A1),") + '-5,,1,red\n"a;=2",,1,red\n'
    )
    source = write(tmp_path / "s", nodes, "u,v\n1,2\n")
    cli("run", "--source", source, "--target", source, *QUICK, "--out", tmp_path)
    shuffled = pd.read_csv(source / "nodes.csv", dtype=str)[["colour", "id", "size"]].to_csv()
    cli(
        "predict",
        tmp_path,
        write(tmp_path / "t", shuffled, "u,v\n2,1\n"),
        "--out",
        tmp_path / "p.csv",
    )
    written = (tmp_path / "p.csv").read_text(encoding="utf-8")
    assert written == (tmp_path / "predictions.csv").read_text(encoding="utf-8")
    rows = list(csv.reader(written.splitlines()))
    assert [row[0] for row in rows[5:]] == ["'@SUM(A1)", "-5", "a;=2"]
    assert '"a;=2"' in written
    assert {row[1] for row in rows[1:]} <= {"'=1+1", "café"}


def test_a_class_is_one_class_in_any_unicode_form(tmp_path):
    folder = write(tmp_path, NODES.replace("café", "cafe\u0301", 1))
    known = {1: "Cafe\u0301", 2: "ｔｅａ.", 3: "rosé", 4: "rose\u0301"}
    task = load_task(folder, folder, known=known)
    assert (task.classes, task.known) == (["café", "tea", "rosé"], {0: 0, 1: 1, 2: 2, 3: 2})


def test_points_between_semicolons_are_not_guessed(tmp_path):
    (tmp_path / "edges.csv").write_text("source;target\na;b\n")
    (tmp_path / "nodes.csv").write_text("id;label;sum\na;x;88.000\nb;y;950\n")
    with pytest.raises(InputError, match=r"line 2: '88.000' .* --decimal"):
        load(tmp_path)
    assert load(tmp_path, ReadOptions(decimal=",")).columns["sum"].tolist() == [88_000, 950]
    (tmp_path / "nodes.csv").write_text("id;label;sum\na;x;88.000\nb;y;0.125\n")
    assert load(tmp_path).columns["sum"].tolist() == [88, 0.125]
