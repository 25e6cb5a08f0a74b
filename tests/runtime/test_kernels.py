"""The kernel cache. Each run is a separate process, on a minimal copy of the package with one small kernel."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

KERNEL = """
from unbend.runtime.kernels import compile_kernel
from unbend.outpaint.direct import STEP

@compile_kernel()
def add_step(value):
    return value + STEP
"""
PROGRAM = """
import sys
from unbend.cli.log_handler import log_to_stderr
from unbend.outpaint.loop import add_step
with log_to_stderr():
    print(add_step(1), "numba" in sys.modules)
"""
NOTICE = "unbend: compiling the inner loops of the fill for this machine, which takes seconds\n"


@pytest.fixture
def installation(tmp_path, repository):
    package, cache_directory = tmp_path / "unbend", tmp_path / "home"
    (package / "outpaint").mkdir(parents=True)
    (package / "cli").mkdir()
    (package / "runtime").mkdir()
    source = repository / "src" / "unbend"
    for pattern in ("runtime/kernel*.py", "runtime/imports.py", "errors.py", "cli/log_handler.py", "cli/console.py"):
        for path in source.glob(pattern):
            shutil.copy(path, package / path.relative_to(source))
    (package / "__init__.py").touch()
    (package / "outpaint" / "loop.py").write_text(KERNEL)
    (package / "outpaint" / "direct.py").write_text("from unbend import indirect\nSTEP = indirect.STEP")
    (package / "indirect.py").write_text("STEP = 1")

    def run_program(preamble=""):
        variables = {"HOME": str(cache_directory), "XDG_CACHE_HOME": str(cache_directory), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-B", "-c", preamble + PROGRAM]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip(), result.stderr

    def make_read_only():
        (package / "outpaint" / "__pycache__").touch()  # File permissions do not apply to root.

    return SimpleNamespace(
        package=package, cache_directory=cache_directory, run_program=run_program, make_read_only=make_read_only
    )


def test_kernel_compiles_once_and_logs_it_in_a_read_only_installation(installation):
    installation.make_read_only()
    assert installation.run_program() == ("2 True", NOTICE)
    assert list(installation.cache_directory.rglob("*.kernel"))
    assert installation.run_program() == ("2 False", "")


def test_kernel_recompiles_when_a_transitively_imported_constant_changes(installation):
    installation.run_program()
    (installation.package / "indirect.py").write_text("STEP = 5")
    assert installation.run_program() == ("6 True", NOTICE)


def test_kernel_uses_numba_cache_dir(installation, tmp_path):
    preamble = f"import os; os.environ['NUMBA_CACHE_DIR'] = {str(tmp_path / 'kernels')!r}"
    assert installation.run_program(preamble) == ("2 True", NOTICE)
    assert [path.parent.name for path in tmp_path.rglob("*.kernel")] == ["kernels"]
    assert installation.run_program(preamble) == ("2 False", "")


def test_numba_can_be_imported_after_a_cached_kernel_has_run(installation):
    installation.run_program()
    preamble = (
        "from unbend.outpaint.loop import add_step; add_step(1); import numba, numpy; "
        "print(numba.njit(lambda: numpy.ones(3))().sum(), add_step(0.5))"
    )
    assert installation.run_program(preamble)[0] == "3.0 1.5\n2 True"


def test_kernel_rebuilds_a_truncated_cache(installation):
    installation.run_program()
    for file in installation.package.rglob("*.kernel"):
        file.write_bytes(file.read_bytes()[:40])
    assert installation.run_program() == ("2 True", NOTICE)
    assert installation.run_program() == ("2 False", "")


def test_kernel_runs_without_a_writable_cache_directory(installation):
    installation.make_read_only()
    installation.cache_directory.touch()
    assert installation.run_program() == ("2 True", NOTICE)


def test_kernel_runs_on_a_full_disk(installation):
    pytest.importorskip("resource")
    assert installation.run_program("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))") == (
        "2 True",
        NOTICE,
    )
