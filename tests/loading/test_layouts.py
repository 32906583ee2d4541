"""However a program asks for an HSA runtime, only the one that `hsa run` chose is mapped."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness.builds import CLIENTS, HIP_6, build
from tests.harness.launch import AMD, OURS, RUNTIMES, from_debian_13, our_runtime
from tests.harness.parts import ROCM, require

from .mocks import RPATH, RUNPATH, SONAME, Mocks

GPU = "gfx1030"

# The file of a bundled runtime, its SONAME if that differs, and how its client finds it.
LAYOUTS = {
    "pytorch.org": ("libhsa-runtime64.so", None, f"{RPATH}$ORIGIN"),
    "auditwheel": ("libhsa-runtime64-1a2b3c4d.so.1.18.0", None, f"{RPATH}$ORIGIN"),
    "any-other-name": ("libvendored.so", None, f"{RUNPATH}$ORIGIN"),
    "amd-wheels": (f"core/lib/{SONAME}", None, f"{RPATH}$ORIGIN/core/lib"),
    "ollama": (SONAME, None, f"{RUNPATH}$ORIGIN"),
    "needed-by-path": (SONAME, "{folder}/" + SONAME, "-Wl,-z,noseparate-code"),
    "other-name-by-path": ("libvendored.so", "{folder}/libvendored.so", "-Wl,-z,now"),
}


@pytest.fixture
def mocks(tmp_path):
    return Mocks(tmp_path)


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    return Mocks(tmp_path_factory.mktemp("probe")).program("probe", "probe.c")


@pytest.fixture
def expect_only(launcher):
    """Runs a command that prints its memory map, which must show one runtime."""

    def check(runtime, *command, **variables):
        outcome = launcher.run(runtime, GPU, command, variables)
        outcome.expect_success()
        mapped = map(Path, re.findall(r"^\w+-\w+ .* (/.*)$", outcome.output, re.MULTILINE))
        runtimes = {path for path in mapped if re.search("runtime64|vendored", path.name)}
        assert runtimes == {(runtime.path or our_runtime(launcher.hsa)).resolve()}
        assert "hsa: " not in outcome.output
        return outcome

    return check


def bundle(mocks, layout):
    """Returns the bundled runtime, and the flags that link a client to it."""
    name, soname, flag = LAYOUTS[layout]
    runtime = mocks.runtime(name, soname and soname.format(folder=mocks.folder))
    return runtime, [runtime, flag]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_library_with_its_own_runtime(expect_only, mocks, probe, runtime, layout):
    _, flags = bundle(mocks, layout)
    first, second = (mocks.library(name, "client.c", *flags) for name in ("liba.so", "libb.so"))
    steps = ["dlopen", first, "start_linked", "dlopen", second, "start_linked"]
    steps += ["dlopen", first, "start_by_name", "dlmopen", first, "start_linked"]
    expect_only(runtime, probe, *steps)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_program_with_its_own_runtime(expect_only, mocks, layout):
    bundled, flags = bundle(mocks, layout)
    client = Path(__file__).with_name("client.c")
    program = mocks.program("program", "probe.c", client, "-rdynamic", "-no-pie", *flags)
    steps = ["linked", "", "start_linked", "dlopen", bundled, "hsa_init"]
    expect_only(OURS, program, *steps)
    # A grandchild, through the loader as a command.
    require("rocminfo-6")
    expect_only(OURS, "sh", "-c", 'env "$@"; exit', "sh", *from_debian_13(program), *steps)


@pytest.mark.parametrize("function", ["dlopen", "dlmopen"])
def test_a_full_path(expect_only, tmp_path, probe, function):
    require("rocm")
    copy = shutil.copy(AMD.path, tmp_path / "libvendored.so")
    paths = [AMD.path, AMD.path.resolve(), copy, tmp_path / "absent" / SONAME]
    expect_only(OURS, probe, *(word for path in paths for word in (function, path, "hsa_init")))


def test_ctypes(expect_only):
    require("rocm")
    script = "import ctypes, sys; assert not ctypes.CDLL(sys.argv[1]).hsa_init()"
    script += "; print(open('/proc/self/maps').read())"
    expect_only(OURS, sys.executable, "-c", script, AMD.path)


def test_the_inner_of_two_commands_chooses(launcher, probe):
    require("rocm")
    inner = [launcher.hsa, "run", f"--runtime={AMD.path}", "--", probe, "linked", "", "hsa_init"]
    done = launcher.call("run", f"--emulate={GPU}", "--", *inner)
    assert done.returncode == 0, done
    assert str(AMD.path.resolve()) in done.stdout
    assert str(our_runtime(launcher.hsa)) not in done.stdout


def test_hip_as_pytorch_lays_it_out(launcher, tmp_path):
    """The real HIP needs the real runtime by its unversioned name, and finds it beside itself."""
    program = build(HIP_6, CLIENTS / "hip/saxpy.hip")
    renamed = {"libamdhip64.so.6": "libamdhip64.so.6", SONAME: "libhsa-runtime64.so"}
    for source, name in renamed.items():
        contents = (ROCM / "lib" / source).read_bytes()
        (tmp_path / name).write_bytes(contents.replace(b"runtime64.so.1\0", b"runtime64.so\0\0\0"))
    for library in (ROCM / "lib").glob("*.so*"):
        if not library.name.startswith(("libamdhip64", "libhsa")):
            (tmp_path / library.name).symlink_to(library)
    with_hip = ["sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$1"', tmp_path / "libamdhip64.so.6"]
    launcher.run(OURS, GPU, [*with_hip, program]).expect_ok()


def test_a_callers_runpath_and_origin_still_apply(expect_only, mocks, probe):
    for name in ("libneighbour.so", "libother.so"):
        mocks.library(f"near/{name}", "large_tls.c", "-DBYTES=1")
    opener = mocks.library("libopener.so", "opener.c", f"{RUNPATH}$ORIGIN/near")
    expect_only(OURS, probe, "dlopen", opener, "open_neighbour")


def test_other_libraries_are_left_alone(launcher, mocks):
    """Neither a similar name nor a function called `hsa_init` makes a runtime."""
    library = mocks.library("libhsa-runtime64-tests.so", "bundled.c")
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).hsa_init())"
    assert launcher.call("run", "--", sys.executable, "-c", script, library).stdout == "99\n"


def test_libraries_with_much_static_storage_still_load(expect_only, mocks):
    sizes = (2632, 300_000)
    libraries = [mocks.library(f"lib{it}.so", "large_tls.c", f"-DBYTES={it}") for it in sizes]
    program = mocks.program("program", "probe.c", *libraries)
    tunables = "glibc.malloc.check=0:glibc.rtld.optional_static_tls=600"
    expect_only(OURS, program, "linked", "", "hsa_init", GLIBC_TUNABLES=tunables)


@pytest.mark.long
@pytest.mark.valgrind
def test_memcheck_still_works(launcher, mocks):
    require("valgrind")
    done = launcher.call("run", "--", "valgrind", mocks.program("overrun", "overrun.c"))
    assert "Invalid write of size 1" in done.stderr and "SUMMARY: 1 errors" in done.stderr, done
