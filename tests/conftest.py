"""The options and fixtures of all suites."""

import re
import resource
from pathlib import Path

import pytest

from tests.harness.builds import Toolchain
from tests.harness.launch import Launcher, Runtime
from tests.harness.releases import RELEASES, USUAL, Release
from tests.harness.session import Results, hsa_under_test, runs_on_chosen_rocm

pytest.register_assert_rewrite("tests.clients.support")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("hsa", "all suites").addoption
    add("--hsa", type=Path, help="the command to test (default: build the checkout's)")
    add("--client-timeout", type=float, metavar="SECONDS", help="for each program on a runtime")
    add("--rocm", choices=RELEASES, default=USUAL.name, help="AMD's clients and reference runtime")
    add("--seconds", type=int, default=600, help="of the soak, and of each fuzzer (default: 600)")

    add = parser.getgroup("conformance", "the conformance suite").addoption
    add("--card", action="store_true", help="use this computer's GPUs, not the software GPU")
    add("--reference", metavar="PATH", type=Path, help="compare with this libhsa-runtime64.so.1")
    add("--machine", action="append", help="one of the suite's (default: all), or as for --emulate")
    add("--only", metavar="REGEX", help="the cases whose names match")
    add("--every-case", action="store_true", help="also on machines that usually get only some")

    add = parser.getgroup("others", "single suites").addoption
    add("--piglit-target", default="gfx1030", metavar="GPU", help="default: gfx1030")
    add("--install-profile", choices=["release", "dev"], default="release", help="cargo's profile")
    add("--install-folder", type=Path, metavar="FOLDER", help="install from here, and reuse it")
    add("--new-root", action="store_true", help="install in a Debian root with only Rust and cc")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.card and config.option.machine:
        raise pytest.UsageError("--machine names an emulated machine, so not with --card")
    try:
        re.compile(config.option.only or "")
    except re.error as error:
        raise pytest.UsageError(f"--only needs a regular expression: {error}") from None
    # Some programs are meant to abort, and some crash AMD's runtime.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """A card runs one case at a time."""
    return 0 if config.option.card else None


def pytest_make_parametrize_id(val: object) -> str | None:
    if isinstance(val, Path):
        return val.stem
    return val.name if isinstance(val, Runtime | Toolchain) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Drops the tests to which the options leave no parameters or no ROCm. pytest would show a skip."""

    def has_no_parameters(item: pytest.Item) -> bool:
        reasons = (skip.kwargs.get("reason", "") for skip in item.iter_markers("skip"))
        return any(reason.startswith("got empty parameter set") for reason in reasons)

    items[:] = [it for it in items if runs_on_chosen_rocm(it) and not has_no_parameters(it)]


def pytest_unconfigure(config: pytest.Config) -> None:
    """A card's report ends with both counts, even if one is zero."""
    if config.option.card and (terminal := config.pluginmanager.get_plugin("terminalreporter")):
        passed, failed, errors = (terminal.getreports(it) for it in ("passed", "failed", "error"))
        terminal.write_line(f"{len(passed)} passed, {len(failed + errors)} failed")


@pytest.fixture(scope="session")
def launcher(pytestconfig: pytest.Config) -> Launcher:
    return Launcher(hsa_under_test(pytestconfig), pytestconfig.option.client_timeout or 600)


@pytest.fixture(scope="session")
def rocm(pytestconfig: pytest.Config) -> Release:
    return RELEASES[pytestconfig.option.rocm]


@pytest.fixture(scope="session")
def results(tmp_path_factory: pytest.TempPathFactory, worker_id: str) -> Results:
    own = tmp_path_factory.getbasetemp()
    return Results((own if worker_id == "master" else own.parent) / "results")
