"""Tries each way to install, from a clone of the last commit."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.harness.parts import ROOT, call

from .new_root import NewRoot

# The routes share a target folder, so one worker takes them all.
pytestmark = [
    pytest.mark.long,
    pytest.mark.install,
    pytest.mark.xdist_group("install"),
    pytest.mark.timeout(2 * 3600),
]

LIBRARY_CRATES = (
    "kfd-sys hsa-loader hsa-core hsa-runtime hsa-vgpu hsa-vgpu-shader hsa-build".split()
)

MANIFEST = """
[package]
name = "dependent"
edition = "2024"

[dependencies]
hsa-runtime = {{ git = "{url}" }}

[dev-dependencies]
hsa-vgpu = {{ git = "{url}" }}
"""

DEPENDENT = """
#[test]
fn saxpy() -> hsa::Result<()> {
    let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
    let module = device.load(include_bytes!("saxpy.bundle"))?;
    let saxpy = module.kernel::<(f32, hsa::In<f32>, hsa::Out<f32>)>("saxpy")?;
    let (x, mut y) = (device.upload(&[1.0, 2.0])?, device.upload(&[5.0, 5.0])?);
    unsafe { device.queue()?.dispatch(&saxpy, hsa::Launch::new(2, 64), (3.0, &x, &mut y)) }?;
    assert_eq!(y.to_vec()?, [8.0, 11.0]);
    Ok(())
}
"""


@dataclass(frozen=True)
class Trial:
    """`clone` is a copy of the project, and `folder` is empty. All trials share their builds."""

    clone: Path
    folder: Path
    profile: str
    cargo_home: Path
    root: NewRoot | None

    def call(self, *command, inside=None, **variables):
        variables["XDG_CACHE_HOME"] = str(self.folder / "cache")
        variables["CARGO_HOME"] = str(self.cargo_home)
        variables["CARGO_TARGET_DIR"] = str(self.clone / "target")
        start = ["env"]
        if self.root:
            start, variables = [*self.root.prefix(), "env", "-i"], self.root.variables() | variables
        start += [f"--chdir={inside or self.folder}", *map("=".join, variables.items())]
        return call(*start, *command)

    def make(self, *arguments, **variables):
        self.call("make", f"PROFILE={self.profile}", *arguments, inside=self.clone, **variables)

    def try_command(self, hsa):
        """The command must work, with a runtime from this trial's folder."""
        self.call(hsa, "selftest", "--emulate")
        self.call("cc", self.clone / "tests/install/client.c", "-o", "client")
        answer = self.call(hsa, "run", "--emulate", "--", "./client")
        assert answer.startswith(f"0 {self.folder}/"), f"the client printed {answer!r}"


@pytest.fixture(scope="module")
def shared(pytestconfig, tmp_path_factory):
    """What the trials have in common."""
    option = pytestconfig.option
    scratch = (option.install_folder or tmp_path_factory.mktemp("install")).resolve()
    work = scratch / "work"
    clone = work / "clone"
    call("git", "init", "--quiet", clone)
    call("git", "-C", clone, "fetch", ROOT, "HEAD")
    call("git", "-C", clone, "checkout", "--force", "-B", "main", "FETCH_HEAD")

    cargo_home, root = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo"), None
    if option.new_root:
        assert os.geteuid() == 0, "--new-root needs root"
        (work / "cargo").mkdir(exist_ok=True)
        for settings in cargo_home.glob("config*"):
            shutil.copy(settings, work / "cargo")
        cargo_home = work / "cargo"
        root = NewRoot(scratch / "root", Path(call("rustc", "--print=sysroot").strip()), work)
        root.create()
    return Trial(clone, work, option.install_profile, cargo_home, root)


@pytest.fixture
def trial(shared, request):
    """With --new-root, it has only Rust and a C linker."""
    folder = shared.folder / request.function.__name__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return replace(shared, folder=folder)


@pytest.fixture
def host_trial(trial):
    """Its tests come last, so that those in a new root find nothing that was built outside it."""
    return replace(trial, root=None)


def files(folder):
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()]


def test_readme(trial):
    block = re.findall(r"```sh\n(.*?)```", (trial.clone / "README.md").read_text(), re.DOTALL)[0]
    assert len(block.splitlines()) == 2, f"the README does not start with two commands:\n{block}"
    for line in block.splitlines():
        words = shlex.split(line, comments=True)
        words = [word for word in words if word != "--release" or trial.profile == "release"]
        output = trial.call(*words, inside=trial.clone)
        assert re.search(r"[1-9]\d* passed", output), f"{line} tested nothing"


def test_cargo_install(trial):
    options = [f"--git=file://{trial.clone}", f"--profile={trial.profile}", "--root=."]
    trial.call("cargo", "install", *options, "hsa-cli")
    trial.try_command(trial.folder / "bin/hsa")


def test_dependent_crate(trial):
    (trial.folder / "Cargo.toml").write_text(MANIFEST.format(url=f"file://{trial.clone}"))
    (trial.folder / "src").mkdir()
    (trial.folder / "src/lib.rs").write_text(DEPENDENT)
    shutil.copy(trial.clone / "runtime/examples/kernels/saxpy.bundle", trial.folder / "src")
    assert "1 passed" in trial.call("cargo", "test", "--lib"), "the crate's test did not run"


def test_cargo_package(trial):
    crates = [f"--package={name}" for name in LIBRARY_CRATES]
    trial.call("cargo", "package", *crates, inside=trial.clone)


def make_install(trial, **variables):
    prefix = trial.folder / "a prefix"
    trial.make("install", f"PREFIX={prefix}", **variables)
    trial.try_command(prefix / "bin/hsa")
    trial.make("uninstall", f"PREFIX={prefix}")
    assert not files(prefix), f"make uninstall left {files(prefix)}"


def test_make_install(host_trial):
    make_install(host_trial)


def test_deb(host_trial):
    host_trial.make("deb")
    [package] = (host_trial.clone / "target/debian").glob("*.deb")
    host_trial.call("dpkg", "--dry-run", "--install", package)
    host_trial.call("dpkg-deb", "--extract", package, "root")
    usr = host_trial.folder / "root/usr"
    host_trial.try_command(usr / "bin/hsa")
    host_trial.call("bash", "-n", usr / "share/bash-completion/completions/hsa.bash")
    page = host_trial.call("zcat", usr / "share/man/man1/hsa-run.1.gz")
    assert "emulate" in page, "the manual page lacks the options"
    shared = [name for name in files(usr) if not name.startswith(("lib/hsa/", "share/", "bin/hsa"))]
    assert not shared, f"{shared} may clash with a system's ROCm"


def test_lto(host_trial):
    make_install(host_trial, **{f"CARGO_PROFILE_{host_trial.profile.upper()}_LTO": "fat"})
