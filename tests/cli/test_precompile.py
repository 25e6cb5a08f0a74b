from unbend.cli.precompile import compile_later_kernels
from unbend.runtime import kernels


def test_precompilation_calls_the_kernels_of_each_later_step(monkeypatch):
    modules, call_kernel = set(), kernels._Kernel.__call__

    def record_call(kernel, *arguments):
        modules.add(kernel.__module__.removeprefix("unbend."))
        return call_kernel(kernel, *arguments)

    monkeypatch.setattr(kernels._Kernel, "__call__", record_call)
    compile_later_kernels(with_fill=True)
    assert {"calibration.planes", "rectify.natural.least_squares", "remap.tile_kernel", "outpaint.search"} <= modules
