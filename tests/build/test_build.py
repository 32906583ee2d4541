"""Builds crates that use hsa-build, outside the checkout."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.outside import environment, install_from, install_script, new_home
from tests.harness.parts import DEVICE_LIBS, HIP_HEADERS, LLVM_21, ROCM_7_2, TRIXIE, require

pytestmark = pytest.mark.xdist_group("outside")

# With the guide's dependencies and profile, these crates reuse what its test has built.
MANIFEST = """
[package]
name = "small"
edition = "2024"

[dependencies]
hsa-runtime = { path = "../hsa/runtime" }

[build-dependencies]
hsa-build = { path = "../hsa/tools/build" }

[dev-dependencies]
hsa-vgpu = { path = "../hsa/tools/vgpu" }

[profile.dev.package.hsa-vgpu-shader]
opt-level = 3
"""

# One script serves every small case, so that it is compiled once.
SCRIPT = """
fn main() {
    println!("cargo::rerun-if-env-changed=FILES");
    hsa_build::Build::new()
        .files(std::env::var("FILES").unwrap().split_terminator(':'))
        .include("my $headers")
        .targets(["gfx906", "GFX1100"])
        .compile("kernels");
}
"""
BINDINGS = 'include!(concat!(env!("OUT_DIR"), "/kernels.rs"));\n'
KERNEL = "__attribute__((amdgpu_kernel)) void"
LIBRARIES = {"HIP_DEVICE_LIB_PATH": f"{DEVICE_LIBS}/lib/amdgcn/bitcode"}
CLANG_19 = {"HSA_BUILD_CLANG": "/usr/bin/clang-19"}


@dataclass(frozen=True)
class Crate:
    folder: Path

    def write(self, name, text):
        """An equal file keeps its date, and so rebuilds nothing."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)

    def cargo(self, *arguments, succeeds=True, **variables):
        variables = environment(self.folder.parent) | variables
        done = subprocess.run(
            [shutil.which("cargo"), *arguments, f"--target-dir={variables['BUILDS']}"],
            cwd=self.folder,
            env=variables,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        print(done.stdout[-6000:])
        assert (done.returncode == 0) == succeeds
        return done.stdout

    def build(self, files, **settings):
        for name, text in files.items():
            self.write(name, text)
        # With the tests' features, cargo reuses the guide's build.
        return self.cargo(
            "test", "--lib", "--no-run", **{"FILES": ":".join(files)} | CLANG_19 | settings
        )

    def refusal(self, files, **variables):
        return self.build(files, succeeds=False, **variables)


@pytest.fixture(scope="module")
def home():
    for part in ["clang", "device-libs", "hip-headers", "llvm-21"]:
        require(part)
    with new_home() as folder:
        yield folder


@pytest.fixture
def crate(home):
    crate = Crate(home / "a crate")
    crate.write("Cargo.toml", MANIFEST)
    crate.write("build.rs", SCRIPT)
    crate.write("src/lib.rs", BINDINGS)
    return crate


def try_sample(home, targets, chips, **variables):
    crate = Crate(home / "sample")
    sources = Path(__file__).parent / "sample"
    shutil.copytree(sources, crate.folder, copy_function=shutil.copy, dirs_exist_ok=True)
    crate.write("Cargo.toml", MANIFEST.replace("small", "sample"))
    for chip in chips:
        settings = variables | {"HSA_BUILD_TARGETS": targets, "CHIP": chip}
        output = crate.cargo("test", "--lib", "--jobs=2", **settings)
        assert "7 passed" in output and "warning" not in output
        assert all(line in output for line in ["first 1\n", "second 2\n", "hip 3\n"])


def test_the_sample_runs_on_a_chip_and_on_a_family(home):
    variables = CLANG_19 | LIBRARIES | {"HIP_PATH": str(HIP_HEADERS)}
    try_sample(home, "gfx906,gfx11-generic", ["gfx906", "gfx1102"], **variables)


@pytest.mark.long
@pytest.mark.parametrize(
    ("part", "root", "clang", "chip"),
    [("hip-5", TRIXIE, "clang-17", "gfx1100"), ("rocm-7.2", ROCM_7_2, "clang-22", "gfx1201")],
    ids=["clang-17", "clang-22"],
)
def test_the_sample_runs_with_other_compilers(home, part, root, clang, chip):
    require(part)
    path = install_from(root, home, clang)
    try_sample(home, f"gfx906,{chip}", [chip], HSA_BUILD_CLANG=str(path))
    path.unlink()


def test_a_changed_header_breaks_the_caller_and_nothing_else_rebuilds(crate):
    caller = "pub fn find(module: &hsa::Module) -> hsa::Kernel<(f32,)> { k(module).unwrap() }"
    crate.write("src/lib.rs", BINDINGS + caller)
    crate.write("my $headers/real #1.h", "typedef float real;")
    crate.build({"-a b.c": f"#include <real #1.h>\n{KERNEL} k(real x) {{}}"})
    assert "Compiling" not in crate.build({}, FILES="-a b.c")
    crate.write("my $headers/real #1.h", "typedef double real;")
    assert "mismatched types" in crate.refusal({}, FILES="-a b.c")


def test_a_warning_is_shown_once_for_all_targets(crate):
    output = crate.build({"a.c": f"{KERNEL} k(void) {{ int idle; }}"})
    assert output.count("a.c:1:51: warning: unused variable 'idle'") == 1


def test_a_kernel_that_rust_cannot_call_gets_a_warning(crate):
    output = crate.build({"a.cl": "kernel void k(int n, read_only image2d_t i) {}"}, **LIBRARIES)
    assert '"k" has no binding: Rust cannot pass its parameter 2, of the kind image' in output


def test_a_release_build_has_no_debug_information(crate):
    def bundle():
        crate.build({"a.c": f"{KERNEL} k(int n) {{}}"})
        builds = Path(environment(crate.folder.parent)["BUILDS"])
        return max(builds.glob("debug/build/*/out/kernels.bundle"), key=os.path.getmtime)

    assert b".debug_info" in bundle().read_bytes()
    crate.write("Cargo.toml", MANIFEST + "[profile.dev.package.small]\ndebug = false")
    assert b".debug_info" not in bundle().read_bytes()


DIFFERENT = "struct S {\n#ifdef __gfx906__\nint\n#else\nfloat\n#endif\nx; };"
EMPTY = f"{KERNEL} k(void) {{}}"
HIP = "#include <hip/hip_runtime.h>"
REFUSALS = {
    "a mistake": ({"a.c": "int x = ;"}, {}, "a.c:1:9: error: expected expression"),
    "a missing function": ({"a.c": f"void f(); {KERNEL} k() {{ f(); }}"}, {}, "symbol: f\n"),
    "a name twice": ({"a.c": EMPTY, "b.c": EMPTY}, {}, "'k': symbol multiply defined"),
    "types that differ": (
        {"a.c": f"{DIFFERENT} {KERNEL} k(int n, struct S *s) {{}}"},
        {},
        'gfx906 and gfx1100 disagree on the type of "s" in the kernel "k"',
    ),
    "no file": ({}, {}, "names no source file"),
    "a missing file": ({}, {"FILES": "gone.cl"}, 'cannot read "gone.cl": No such file'),
    "another language": ({"a.f90": ""}, {}, "its name must end in .hip"),
    "a wrong target": ({"a.c": ""}, {"HSA_BUILD_TARGETS": "gfx1100,navi"}, '"navi" is not a known'),
    "gfx12": ({"a.c": ""}, {"HSA_BUILD_TARGETS": "gfx12-generic"}, "it leaves out waits"),
    "a new chip": ({"a.c": ""}, {"HSA_BUILD_TARGETS": "gfx1170"}, "Install clang 23 or later"),
    "no clang": ({"a.c": ""}, {"HSA_BUILD_CLANG": "/gone"}, "/gone: it cannot be run"),
    "no libraries": (
        {"a.cl": ""},
        {"HIP_DEVICE_LIB_PATH": "/gone"},
        "no device libraries for gfx906",
    ),
    "no headers": ({"a.hip": HIP}, LIBRARIES | {"HIP_PATH": "/gone"}, "Install HIP's headers"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause(crate, case):
    files, variables, message = REFUSALS[case]
    assert message in crate.refusal(files, **variables)


def test_the_search_passes_over_compilers_that_will_not_do(crate, home):
    install_script(home, "clang-9", "echo clang version 9.0.1")
    install_script(home, "clang-99", 'echo clang version 99.0.0; [ "$1" = --version ]')
    search = {"HSA_BUILD_CLANG": "", "HSA_BUILD_TARGETS": "gfx1201"}
    output = crate.refusal({"a.c": EMPTY}, **search)
    reasons = ["version 99 cannot compile", "version 19 is too old for gfx1201", "version 9 is too"]
    places = [output.index(reason) for reason in [*reasons, "Install clang 21 or later"]]
    assert places == sorted(places)

    install_script(home, "clang-21", f'exec {LLVM_21}/bin/clang-21 "$@"')
    crate.build({"a.c": EMPTY}, **search)
    for script in (home / "bin").iterdir():
        script.unlink()
