"""The tests run against an installed wheel. Ranks are forked, so this process uses no GPU."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

for variable in "OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS", "PYTORCH_NVML_BASED_CUDA_CHECK":
    os.environ[variable] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ.setdefault("WEFT_TIMEOUT", "60")
sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "examples/python"))
pytest.register_assert_rewrite("ranks")

_results = []


def pytest_addoption(parser):
    parser.addoption(
        "--results", action="store_true", help="end with the lines that tests/run counts"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    # A graph that was compiled for another build of the package would hide a change in this one.
    cache = tempfile.TemporaryDirectory(prefix="weft-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{cache.name}/inductor"
    os.environ["TRITON_CACHE_DIR"] = f"{cache.name}/triton"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not Path("/dev/nvidiactl").exists():
            item.add_marker(pytest.mark.skip("there is no GPU"))


def pytest_runtest_logreport(report):
    name = report.nodeid.partition("test_")[2].replace(": ", " ")
    if report.failed:
        _results.append(f"not ok {name}: {report.longreprtext.strip().splitlines()[-1]}")
    elif report.skipped:
        _results.append(f"skip {name}: {report.longrepr[2]}")
    elif report.when == "call":
        _results.append(f"ok {name}")


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("results"):
        terminalreporter.write_line("\n".join(_results))


@pytest.fixture(params=["direct", "proxy", "checked"])
def route(request, monkeypatch):
    if request.param == "checked":
        monkeypatch.setenv("WEFT_CHECK", "1")
    else:
        monkeypatch.setenv("WEFT_ROUTE", request.param)
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
