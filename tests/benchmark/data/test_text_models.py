"""Texts beyond their words: character n-grams, and a sentence encoder."""

import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from cp_benchmark import label
from cp_benchmark.data import text_model
from cp_benchmark.data.download import UnavailableError
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.task import load_task
from cp_benchmark.data.text_model import TextModel
from cp_plugins.errors import ConfigError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
MODEL = "all-MiniLM-L6-v2"
WORDS = {
    "animal": ("dog cat horse cow sheep goat rabbit mouse", "wolf tiger zebra monkey fox deer"),
    "vehicle": (
        "car bus train truck tram van taxi bicycle",
        "scooter lorry tractor jeep sedan subway",
    ),
}


def graph(side):
    rows = [
        (f"{side}-{a}-{b}", name, f"{a} {b}")
        for name, words in WORDS.items()
        for a, b in itertools.combinations(words[side].split(), 2)
    ]
    nodes = pd.DataFrame(rows, columns=["id", "label", "text"])
    return nodes, pd.DataFrame(
        {"source": nodes["id"][:1].values, "target": nodes["id"][1:2].values}
    )


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("CPGDA_CACHE", str(tmp_path / "cache"))
    try:
        return TextModel.find(MODEL, download=True)
    except UnavailableError as error:
        pytest.skip(str(error))


def test_meaning_carries_where_no_word_does_and_is_encoded_once(encoder, monkeypatch):
    result = label(graph(0), graph(1), text_model=MODEL, params={"epochs": 4})
    assert result.result["micro_f1"] > 90
    (field,) = (f for f in result.model.metadata_["schema"]["fields"] if f["kind"] == "sentence")
    assert (field["model"], field["revision"]) == (
        f"sentence-transformers/{MODEL}",
        encoder.revision,
    )
    monkeypatch.setattr(text_model, "_encoder", None)
    assert result.predict(graph(1)).equals(result.predictions)


def test_vectors_keep_their_geometry(encoder):
    target = load_task(graph(0), graph(1), ReadOptions(text_model=MODEL)).target
    given = text_model._encoder(str(encoder.folder)).encode(
        graph(1)[0]["text"].tolist(), normalize_embeddings=True
    )
    ours = target.matrix[:, target.is_embedded]
    ratios = np.linalg.norm(ours[1:] - ours[0], axis=1) / np.linalg.norm(
        given[1:] - given[0], axis=1
    )
    assert np.ptp(ratios) < 0.01 * ratios.mean()


def test_another_revision_is_noticed(encoder, tmp_path):
    folder = shutil.copytree(encoder.folder, tmp_path / "encoder")
    revision = TextModel.find(str(folder)).revision
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    with pytest.raises(InputError, match="has changed since training"):
        TextModel.find(str(folder), revision=revision)


def test_nothing_downloads_unasked_and_errors_say_what_to_do(monkeypatch):
    monkeypatch.setattr(text_model, "_encoder", None)
    with pytest.raises(UnavailableError, match="To download it, pass --text-model"):
        TextModel.find(MODEL, revision="0" * 40)
    with pytest.raises(UnavailableError, match="copy its folder here"):
        TextModel.find(MODEL, download=True, revision="0" * 40)
    with pytest.raises(InputError, match="no column of text"):
        label("synthetic-source", "synthetic-target", text_model=MODEL)
    monkeypatch.setattr(text_model, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"cpgda\[text\]"):
        TextModel.find(MODEL)


@pytest.mark.parametrize(
    ("letters", "endings"),
    [("abcdefghik", ("sson", "elli")), ("กขคงจฉชซญด", ("ร้านอาหาร", "โรงเรียน"))],
)
def test_names_that_share_no_word_share_their_pieces(letters, endings):
    y = np.arange(300) % 2
    stems = map("".join, itertools.product(letters, repeat=3))
    nodes = pd.DataFrame(
        {
            "id": range(300),
            "label": y,
            "title": [s + endings[k] for s, k in zip(stems, y, strict=False)],
        }
    )
    edges = pd.DataFrame({"source": [0], "target": [1]})
    assert label((nodes, edges), split="id>=220", params={"epochs": 4}).result["micro_f1"] == 100


@pytest.mark.parametrize("lost", ["modules.json", "1_Pooling/config.json", "model.safetensors"])
def test_a_download_that_broke_off_is_not_used(lost, encoder, tmp_path, monkeypatch):
    home = encoder.folder.parent.parent
    copy = shutil.copytree(home, tmp_path / home.name, symlinks=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert TextModel.find(MODEL).folder.is_relative_to(copy)
    (copy / "snapshots" / encoder.folder.name / lost).unlink()
    with pytest.raises(UnavailableError, match="To download it"):
        TextModel.find(MODEL)


def test_a_models_own_prompt_comes_before_each_text(encoder, tmp_path):
    folder = shutil.copytree(encoder.folder, tmp_path / "encoder")
    settings = {"prompts": {"classification": "sort this: "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    prompted = TextModel.find(str(folder))
    assert (encoder.prompt, prompted.prompt) == ("", "sort this: ")
    found = prompted.vectors(["a dog"], prompted.prompt)
    np.testing.assert_allclose(found, encoder.vectors(["sort this: a dog"]), atol=1e-3)


def test_edges_are_labelled_by_the_meaning_of_their_text(encoder):
    def with_text_on_edges(side):
        rows = graph(side)[0].drop(columns="id")
        ends = np.random.default_rng(side).permutation(2 * len(rows)).reshape(2, -1)
        return pd.DataFrame({"id": range(ends.size)}), rows.assign(source=ends[0], target=ends[1])

    sides = map(with_text_on_edges, (0, 1))
    result = label(*sides, head="edge", text_model=MODEL, params={"epochs": 4})
    assert result.result["micro_f1"] > 85
