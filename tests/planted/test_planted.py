"""Plants each bug of bugs.toml in a copy of the runtime, and requires the self-test to catch it.

The copy and its build are kept in target/planted.
"""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.harness.builds import TARGETS
from tests.harness.parts import ROOT, call, lock_file

WORK = ROOT / "target/planted"
COPY, BUILD = WORK / "workspace", WORK / "build"
TABLE = tomllib.loads(Path(__file__).with_name("bugs.toml").read_text())
BUGS = {name: {"targets": TARGETS, "options": "", **bug} for name, bug in TABLE.items()}

# There is one copy, so one worker takes all the bugs.
pytestmark = pytest.mark.xdist_group("planted")


def refresh_copy():
    """Writes only the files that differ, so that cargo rebuilds only what they affect."""
    listing = call(
        "git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    wanted = {name for name in listing.split("\0") if (ROOT / name).is_file()}
    for copy in list(COPY.rglob("*")):
        if copy.is_file() and str(copy.relative_to(COPY)) not in wanted:
            copy.unlink()
    for name in wanted:
        content, copy = (ROOT / name).read_bytes(), COPY / name
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def build():
    # A bug leaves unused code behind, and warnings about it must not become errors.
    settings = [
        "RUSTFLAGS=--cap-lints=allow",
        "CARGO_PROFILE_DEV_DEBUG=false",
        "CARGO_INCREMENTAL=1",
    ]
    command = ["cargo", "build", "--quiet", "--package=hsa-cli", f"--target-dir={BUILD}"]
    # The self-test's kernels are so small that optimising the interpreter would not pay.
    command.append("--config=profile.dev.package.hsa-vgpu-shader.opt-level=0")
    call("env", f"--chdir={COPY}", *settings, *command)


def selftest(target, options):
    return subprocess.run(
        [BUILD / "debug/hsa", "selftest", f"--emulate={target}"],
        env={"HSA_VGPU_OPTIONS": options},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


@pytest.fixture(scope="module")
def sound_copy(request):
    """Every machine that is to catch a bug must first pass without it."""
    bugs = [it.callspec.params["bug"] for it in request.session.items if it.path == request.path]
    with lock_file(WORK / "lock"):
        refresh_copy()
        build()
        for target, options in {(it, bug["options"]) for bug in bugs for it in bug["targets"]}:
            done = selftest(target, options)
            is_clean = done.returncode == 0 and "hsa-vgpu: " not in done.stdout
            assert is_clean, f"with no bug, {target} {options} fails:\n{done.stdout}"
        yield COPY


@pytest.mark.parametrize("bug", BUGS.values(), ids=list(BUGS))
def test_caught(sound_copy, bug):
    source = sound_copy / "runtime" / bug["file"]
    text = source.read_text()
    count = text.count(bug["old"])
    assert count == 1, f"{bug['old']!r} stands {count} times in {bug['file']}: update bugs.toml"
    source.write_text(text.replace(bug["old"], bug["new"]))
    try:
        build()
    finally:
        source.write_text(text)
    for target in bug["targets"]:
        done = selftest(target, bug["options"])
        print(f"On {target}:", done.stdout, sep="\n")
        assert done.returncode == 1
        assert re.search(bug["expect"], done.stdout)
