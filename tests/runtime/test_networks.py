"""Execution provider selection. ONNX Runtime's sessions are mocked: no GPU is needed, and none is tested."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import onnxruntime
import pytest

from unbend.errors import UnbendError
from unbend.runtime.networks import open_session, preload_sessions

CPU, CUDA, DIRECTML = "CPUExecutionProvider", "CUDAExecutionProvider", "DmlExecutionProvider"


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    """A mock ONNX Runtime. Tests set its `available` providers; `events` records the calls to it."""
    runtime = SimpleNamespace(available=[CPU], events=[], weights=tmp_path / "network.onnx")
    runtime.open = lambda is_small=False: open_session(runtime.weights, (), "a network", is_small=is_small)
    runtime.weights.touch()

    class Session:
        def __init__(self, model, options, providers, **_):
            self.options, self.providers = options, [name if isinstance(name, str) else name[0] for name in providers]
            runtime.events.append("opened")
            if self.providers != [CPU]:
                print("EP Error")

        def get_outputs(self):
            return []

        def run(self, function):
            return function()

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: runtime.available)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: runtime.events.append("preloaded"))
    return runtime


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        (["AzureExecutionProvider", CPU], [CPU]),
        (["CoreMLExecutionProvider", CPU], [CPU]),
        (["TensorrtExecutionProvider", CUDA, CPU], [CUDA, CPU]),
        ([DIRECTML, CPU], [DIRECTML, CPU]),
    ],
)
def test_open_session_selects_a_gpu_provider_only_for_a_large_network(runtime, available, expected):
    runtime.available = available
    assert runtime.open().providers == expected
    assert runtime.open(is_small=True).providers == [CPU]


def test_open_session_preloads_cuda_and_redirects_its_errors_to_stderr(runtime, capsys):
    runtime.available = [CUDA, CPU]
    runtime.open()
    assert runtime.events == ["preloaded", "opened"]
    assert tuple(capsys.readouterr()) == ("", "EP Error\n")


def test_open_session_serialises_directml_runs_and_disables_memory_patterns(runtime):
    runtime.available = [DIRECTML, CPU]
    session, barrier = runtime.open(), threading.Barrier(2, timeout=0.1)
    assert not session.options.enable_mem_pattern
    with ThreadPoolExecutor(2) as pool, pytest.raises(threading.BrokenBarrierError):
        list(pool.map(session.run, [barrier.wait] * 2))


def test_open_session_creates_one_session_for_concurrent_callers(runtime):
    preload_sessions(runtime.weights, with_fill=False)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(runtime.open, [False] * 4))) == 1
    assert runtime.events == ["opened"]


@pytest.mark.filterwarnings("error")
def test_open_session_reports_a_missing_file_that_preloading_ignored(runtime):
    runtime.weights.unlink()
    preload_sessions(runtime.weights, with_fill=False)
    with pytest.raises(UnbendError, match=r"network\.onnx: no such file"):
        runtime.open()


def test_open_session_reports_an_allocation_failure_as_out_of_memory(tmp_path, monkeypatch):
    def raise_bad_alloc(*arguments, **keywords):
        raise RuntimeError("Exception during initialization: std::bad_alloc")

    monkeypatch.setattr(onnxruntime, "InferenceSession", raise_bad_alloc)
    (tmp_path / "custom.onnx").write_bytes(b"a network")
    with pytest.raises(UnbendError, match=r"custom\.onnx: not enough memory"):
        open_session(tmp_path / "custom.onnx", (), "a network", is_small=True)
