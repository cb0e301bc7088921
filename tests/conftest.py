import gc
import os
import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A test run in the background ignores SIGINT, and the commands that it starts would too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Each full collection would otherwise walk all the libraries that the tests import."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(autouse=True)
def _collect_garbage(request):
    """What a test leaves unclosed fails that test, and not whichever runs when the collector comes."""
    yield
    request.node.funcargs.clear()
    gc.collect()
    gc.freeze()  # so that the next collection walks only what the next test makes


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests also wait: for a disk, a browser or a time-out."""
    return len(os.sched_getaffinity(0)) + 1 if hasattr(os, "sched_getaffinity") else None


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail each test that would be skipped")


def _fail_if_skipped(config, report):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped(collector.config, (yield))


@pytest.fixture
def unmeasured(monkeypatch):
    """For children that cannot write files. Coverage would print its own failure to save."""
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)


@pytest.fixture(scope="session")
def postgres():
    """This test process's server. A test that stops it must start it again."""
    from tests.support.postgres import Postgres, programs

    if programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.database() as url:
        yield url
