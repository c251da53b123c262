"""Devices, threads, damaged files and copies of an estimator."""

import importlib
import json
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fits import TINY, tiny
from sklearn.base import clone

from cp_plugins import GraphAdapter, InputError, TooLargeError, storage
from cp_plugins.errors import InputWarning
from cp_plugins.training import devices


def python(*args, **options):
    return subprocess.check_output([sys.executable, *map(str, args)], text=True, **options)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="the device needs a newer torch")
@pytest.mark.slow
def test_every_plugin_on_a_simulated_device(root):
    failures = json.loads(python("-W", "ignore", root / "tests" / "simulated.py"))
    assert "two devices" in failures.pop("misplaced")
    assert not failures, "\n".join(failures.values())


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    model, path = tiny("plain").fit(*TINY), tmp_path / "model.pt"
    model.save(path)
    whole, expected, refused = path.read_bytes(), model.predict_proba(TINY[1]), 0
    for bit in np.random.default_rng(0).integers(8 * len(whole), size=200):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(GraphAdapter.load(path).predict_proba(TINY[1]), expected)
        except InputError as error:
            assert "is damaged" in str(error)
            refused += 1
    assert refused > 100


def test_fits_in_threads_give_their_own_results_and_leave_the_seed():
    def fit(seed, *callbacks):
        model = tiny("plain", dropout=0.5, epochs=4).set_params(seed=seed)
        return model.fit(*TINY, callbacks).predict_proba(TINY[1])

    alone, before, turn = [fit(0), fit(1)], torch.get_rng_state(), threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda seed: fit(seed, lambda _: turn.wait(60)), (0, 1)))
    np.testing.assert_array_equal(alone, together)
    assert torch.equal(before, torch.get_rng_state())


def full_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("fault", [lambda: torch.empty(2**50), full_gpu])
def test_a_lack_of_memory_is_a_message(fault):
    with pytest.raises(TooLargeError, match=r"out of memory.*Lower hidden"):
        tiny("plain").fit(*TINY, [lambda _: fault()])


def test_an_estimator_with_a_module_is_cloned_and_pickled(heat, tmp_path, monkeypatch):
    shutil.copy(heat, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("cpgda_heat")
    for plugin in (module, heat):
        model = GraphAdapter(backbone="heat", params={"epochs": 2}, plugins=[plugin])
        twin = clone(model).set_params(params__lr=0.01, seed=2).fit(*TINY)
        assert (model.params, twin.config_.params["lr"], twin.seed) == ({"epochs": 2}, 0.01, 2)
        again = pickle.loads(stored := pickle.dumps(twin))
        assert again.plugins == [plugin]
        np.testing.assert_array_equal(again.predict_proba(TINY[1]), twin.predict_proba(TINY[1]))
    for name in [name for name in sys.modules if name.startswith(("cp_plugin_", "cpgda_heat"))]:
        del sys.modules[name]  # as in a new process
    assert pickle.loads(stored).predict(TINY[1]).shape == (TINY[1].graph.num_nodes,)


def test_kernels_are_cached_by_all_their_files_and_macos_avoids_openmp(root, tmp_path):
    copy = shutil.copytree(root / "cp_plugins", tmp_path / "cp_plugins")
    code = (
        "import sys, numba, torch, mine; sys.platform = 'darwin'\n"
        "from cp_plugins.kernels.runtime import compiled\n"
        "print(compiled(mine.f)._cache._impl.filename_base, numba.config.THREADING_LAYER)"
    )
    (tmp_path / "mine.py").write_text("def f(): return 1")
    before = python("-c", code, cwd=tmp_path).split()
    with (copy / "kernels" / "rows.py").open("a") as file:
        file.write("# edited\n")
    after = python("-c", code, cwd=tmp_path).split()
    assert before[0] != after[0] and after[1] == "workqueue"


def test_json_is_strict(tmp_path):
    storage.write_json(tmp_path / "a.json", {"a": [np.nan, -np.inf, 1.5], "b": "caf\udce9"}, None)
    assert (tmp_path / "a.json").read_text() == '{"a": [null, null, 1.5], "b": "caf\\udce9"}\n'


@pytest.mark.parametrize(
    "text", ["CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "not enough memory"]
)
def test_other_words_for_a_lack_of_memory(text):
    with pytest.raises(TooLargeError, match=text), devices.within_memory():
        raise RuntimeError(text)


def test_a_card_that_torch_cannot_drive_is_passed_over(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(devices, "_cuda_works", devices._cuda_works.__wrapped__)
    with pytest.warns(InputWarning, match="CPU is used.*no kernel image"):
        assert devices.resolve_device("auto").type == "cpu"
