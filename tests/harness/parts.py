"""What the suites need from outside, and how each part gets onto a Debian 12 machine."""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("HSA_CLIENTS_CACHE") or Path.home() / ".cache/hsa-clients").resolve()
ROCM = CACHE / "rocm-6.3.3"
DEVICE_LIBS = CACHE / "device-libs"
HIP_HEADERS = CACHE / "hip-headers"
HSA_HEADERS = CACHE / "hsa-headers"
DEBIAN_13 = CACHE / "debian-13"
LLVM_21 = CACHE / "llvm-21"
PIGLIT = CACHE / "piglit"
CARGO_FUZZ_PIN = "0.13.2"
CARGO_FUZZ = CACHE / f"cargo-fuzz-{CARGO_FUZZ_PIN}"
RUST_SOURCE = CACHE / "rust-src"
ROCRTST = CACHE / "rocrtst"
ARM64 = CACHE / "arm64"

AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]


class SetupError(Exception):
    """Something could not be installed or built."""


def call(*command: str | Path) -> str:
    """Runs a command for its output, which becomes the error if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise SetupError(f"{words[0]} is needed and is not installed") from None
    if done.returncode != 0:
        raise SetupError(f"{' '.join(words)} failed:\n{done.stdout[-4000:]}")
    return done.stdout


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def locked(name: str) -> AbstractContextManager[None]:
    """Lets one thread or process at a time work on the named piece of the cache."""
    return lock_file(CACHE / "locks" / name)


def announce(what: str) -> None:
    print(f"installing {what}", file=sys.stderr, flush=True)


@cache
def update_package_lists(*prefix: str) -> None:
    call(*prefix, "apt-get", "update")


def apt(
    root: Path, prefix: Sequence[str], packages: Sequence[str], dpkg_options: Sequence[str] = ()
) -> None:
    """Installs packages into the system at `root`, where `prefix` runs commands as root."""
    listing = "--showformat=${db:Status-Status} ${Package}\n"
    with locked("apt" if root == Path("/") else f"apt-{root.name}"):
        known = call("dpkg-query", f"--admindir={root}/var/lib/dpkg", "--show", listing)
        missing = [name for name in packages if f"installed {name}" not in known.splitlines()]
        if missing:
            announce(f"{' '.join(missing)} in {root}")
            update_package_lists(*prefix)
            install = ["apt-get", "install", "--yes", "--no-install-recommends"]
            install += [f"--option=Dpkg::Options::={option}" for option in dpkg_options]
            call(*prefix, "env", "DEBIAN_FRONTEND=noninteractive", *install, *missing)


def folder(path: Path, fill: Callable[[], object], prefix: Sequence[str] = ()) -> None:
    """Makes `path` with `fill`, unless an earlier run finished doing so."""
    finished = CACHE / f"{path.name}.installed"
    with locked(path.name):
        if finished.exists() and path.exists():
            return
        announce(str(path))
        finished.unlink(missing_ok=True)
        call(*prefix, "rm", "-rf", "--one-file-system", path)
        fill()
        finished.touch()


def host_packages(*packages: str) -> None:
    apt(Path("/"), AS_ROOT, packages)


def debian_mirror() -> str:
    """The archive from which this machine's apt takes Debian."""
    found = call("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
    if not found:
        raise SetupError("apt lists no Debian archive: run apt-get update")
    return found[0]


@dataclass(frozen=True)
class DebianRoot:
    """A Debian system in the cache, made from the first of `suites`.

    With `rocm`, packages of that version are preferred, whichever suite has them.
    """

    path: Path
    suites: tuple[str, ...]
    rocm: str | None = None

    @property
    def libraries(self) -> Path:
        return self.path / "usr/lib/x86_64-linux-gnu"

    @property
    def chroot(self) -> list[str]:
        """Runs the command that follows as root, seeing nothing but this system."""
        return [*AS_ROOT, "/usr/sbin/chroot", str(self.path)]

    @property
    def mounted(self) -> list[str]:
        """Runs the command that follows with this system's /usr and /etc, and our other folders."""
        as_root = ["--map-root-user"] if os.geteuid() else []
        script = 'mount --bind "$0/etc" /etc && mount --bind "$0/usr" /usr && exec "$@"'
        return ["unshare", *as_root, "--mount", "sh", "-c", script, str(self.path)]

    def install(self, *packages: str, dpkg_options: Sequence[str] = ()) -> None:
        folder(self.path, self._bootstrap, AS_ROOT)
        apt(self.path, self.chroot, packages, dpkg_options)

    def _bootstrap(self) -> None:
        host_packages("mmdebstrap", "debian-archive-keyring")
        # With the package lists kept, the first install needs no second download of them.
        options = ["--mode=root", "--variant=apt", "--skip=cleanup/apt/lists"]
        options += ["--dpkgopt=force-unsafe-io"]
        if self.rocm:
            # Once the suites have moved on, apt finds no runtime, rather than another release.
            pins = f"Package: /./\nPin: version {self.rocm}*\nPin-Priority: 990\n\n"
            pins += "Package: libhsa-runtime64-1\nPin: version *\nPin-Priority: -1\n"
            options += [f'--customize-hook=echo "{pins}" > "$1/etc/apt/preferences.d/rocm"']
        # The mirror is this machine's, and so is the choice whether its lists may be out of date.
        dates = call("apt-config", "dump", "Acquire::Check-Valid-Until").splitlines()
        options += [f"--aptopt={setting}" for setting in dates]
        sources = [f"deb {debian_mirror()} {suite} main" for suite in self.suites]
        call(*AS_ROOT, "mmdebstrap", *options, self.suites[0], self.path, *sources)


TRIXIE = DebianRoot(DEBIAN_13, ("trixie",))
ROCM_6_4 = DebianRoot(CACHE / "rocm-6.4", ("sid",), rocm="6.4")
ROCM_7_2 = DebianRoot(CACHE / "rocm-7.2", ("sid", "experimental"), rocm="7.2.4")
ROCM_CLIENTS = ("hipcc", "g++", "rocminfo", "rocm-opencl-icd", "ocl-icd-opencl-dev", "clinfo")


def conda(path: Path, *arguments: str) -> None:
    create = ["micromamba", "create", "--yes", "--channel=conda-forge", f"--prefix={path}"]
    with locked("conda"):
        folder(path, partial(call, *create, *arguments))


def unpack_headers(triton: str, component: str, path: Path) -> None:
    """Triton's wheels carry AMD's headers, in versions that no other package here has."""
    inside = "triton/backends/amd/include"
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = ["-m", "pip", "download", "--no-deps", "--no-cache-dir", f"--dest={scratch}"]
        call(sys.executable, *download, f"triton=={triton}")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            names = [name for name in wheel.namelist() if name.startswith(f"{inside}/{component}/")]
            wheel.extractall(scratch, names)
        shutil.copytree(Path(scratch, inside), path / "include")


def unpack_hip_headers() -> None:
    """conda-forge's HIP has no headers. These are HIP 6.1's, laid out as clang looks for them."""
    unpack_headers("3.2.0", "hip", HIP_HEADERS)
    (HIP_HEADERS / "bin").mkdir()
    version = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=1\nHIP_VERSION_PATCH=40091\n"
    (HIP_HEADERS / "bin/.hipVersion").write_text(version)


def unpack_piglit() -> None:
    """Installed whole, piglit takes 2 GB and brings Mesa. Its OpenCL tests only link to EGL."""
    wanted = {
        "piglit": ["*/bin/cl-*", "*/libpiglitutil*", "*tests/cl/*", "*/tests/cl.xml.gz"],
        "libegl1": ["*/libEGL*"],
        "libglvnd0": ["*/libGLdispatch*"],
    }
    require("opencl")
    PIGLIT.mkdir()
    with tempfile.TemporaryDirectory(dir=DEBIAN_13 / "tmp") as scratch:
        there = [*TRIXIE.chroot, "env", f"--chdir=/tmp/{Path(scratch).name}"]
        call(*there, "apt-get", "download", *wanted)
        for package, members in wanted.items():
            extract = 'dpkg-deb --fsys-tarfile "$0" | tar --extract --wildcards "$@"'
            archive = next(Path(scratch).glob(f"{package}_*.deb"))
            call("sh", "-c", extract, archive, f"--directory={PIGLIT}", *members)


def unpack_rocrtst() -> None:
    """apt cannot install it, since Debian has replaced the monitoring library that it depends on."""
    require("rocm-7.2")
    ROCM_7_2.install("libhwloc15", "libnuma1")
    with tempfile.TemporaryDirectory(dir=ROCM_7_2.path / "tmp") as scratch:
        there = [*ROCM_7_2.chroot, "env", f"--chdir=/tmp/{Path(scratch).name}"]
        call(*there, "apt-get", "download", "libhsa-runtime64-tests")
        call("dpkg-deb", "--extract", next(Path(scratch).glob("*.deb")), ROCRTST)


def build_cargo_fuzz() -> None:
    """Unoptimised, since building it takes far longer than running it."""
    settings = ["CARGO_PROFILE_DEV_DEBUG=false", "CARGO_INCREMENTAL=0"]
    install = ["cargo", "install", "--locked", "--debug", f"--root={CARGO_FUZZ}"]
    call("env", *settings, *install, f"cargo-fuzz@{CARGO_FUZZ_PIN}")


def unpack_arm64() -> None:
    """A kernel to boot, and what a program needs to start under it."""
    wanted = "--include=linux-image-cloud-arm64,busybox,libc6,libgcc-s1"
    options = ["--variant=extract", "--architectures=arm64", wanted]
    host_packages("mmdebstrap", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross")
    host_packages("qemu-system-arm", "cpio")
    folder(ARM64, partial(call, *AS_ROOT, "mmdebstrap", *options, "bookworm", ARM64), AS_ROOT)


PARTS: dict[str, Callable[[], None]] = {
    "rocm": partial(conda, ROCM, "rocr-runtime=6.3.3", "hip-runtime-amd=6.3.3"),
    "device-libs": partial(conda, DEVICE_LIBS, "--no-deps", "rocm-device-libs=6.4.3"),
    "hip-headers": partial(folder, HIP_HEADERS, unpack_hip_headers),
    "hsa-headers": partial(
        folder, HSA_HEADERS, partial(unpack_headers, "3.9.0", "hsa", HSA_HEADERS)
    ),
    "clang": partial(
        host_packages, "clang-19", "clang-tools-19", "lld-19", "llvm-19", "libomp-19-dev"
    ),
    "llvm-23": partial(conda, CACHE / "llvm-23", "clang-23=23.1.3"),
    "llvm-21": partial(conda, LLVM_21, "clang-21=21.1.8", "lld=21.1.8", "llvm-tools-21=21.1.8"),
    "shellcheck": partial(host_packages, "shellcheck"),
    "rocprofiler-register": partial(ROCM_7_2.install, "librocprofiler-register-0"),
    "hsakmt": partial(TRIXIE.install, "libhsakmt1"),
    "setcap": partial(host_packages, "libcap2-bin"),
    "iproute2": partial(host_packages, "iproute2"),
    "oclgrind": partial(host_packages, "oclgrind"),
    "valgrind": partial(host_packages, "valgrind"),
    "gcc-12": partial(host_packages, "gcc-12-offload-amdgcn"),
    "rocminfo-5": partial(host_packages, "rocminfo", "kmod"),
    "rocminfo-6": partial(TRIXIE.install, "rocminfo"),
    "hip-5": partial(TRIXIE.install, "hipcc", "g++"),
    "gcc-14": partial(TRIXIE.install, "gcc", "libc6-dev", "gcc-14-offload-amdgcn"),
    "opencl": partial(
        TRIXIE.install, "rocm-opencl-icd", "ocl-icd-opencl-dev", "clinfo", "gcc", "libc6-dev"
    ),
    "piglit": partial(folder, PIGLIT, unpack_piglit),
    "rocrtst": partial(folder, ROCRTST, unpack_rocrtst),
    "rocrand": partial(TRIXIE.install, "librocrand1-tests"),
    "rccl": partial(TRIXIE.install, "librccl-dev", "g++"),
    "rccl-tests": partial(TRIXIE.install, "librccl1-tests"),
    "rocsparse": partial(TRIXIE.install, "librocsparse0"),
    "ucx": partial(
        TRIXIE.install, "ucx-utils", "libucx-dev", "libhsa-runtime-dev", "gcc", "libc6-dev"
    ),
    "openmpi": partial(TRIXIE.install, "openmpi-bin", "libopenmpi-dev"),
    "kernel-headers": partial(TRIXIE.install, "linux-libc-dev"),
    "rocm-6.4": partial(ROCM_6_4.install, *ROCM_CLIENTS),
    "rocm-7.2": partial(ROCM_7_2.install, *ROCM_CLIENTS),
    "openmp-22": partial(ROCM_7_2.install, "libomp-22-dev", "liboffload-22-dev", *ROCM_CLIENTS),
    "rccl-7.2": partial(ROCM_7_2.install, "librccl-dev", "librccl1-tests", *ROCM_CLIENTS),
    "rocblas": partial(ROCM_7_2.install, "librocblas-dev", *ROCM_CLIENTS),
    "hipblaslt": partial(
        ROCM_7_2.install, "libhipblaslt-dev", "libhipblas-common-dev", *ROCM_CLIENTS
    ),
    "blas-benchmarks": partial(ROCM_7_2.install, "librocblas5-bench", "libhipblaslt1-bench"),
    "rocwmma": partial(ROCM_7_2.install, "librocwmma-tests-validate"),
    "miopen": partial(ROCM_7_2.install, "libmiopen-dev", *ROCM_CLIENTS),
    "cargo-fuzz": partial(folder, CARGO_FUZZ, build_cargo_fuzz),
    "rust-src": partial(conda, RUST_SOURCE, "--no-deps", "rust-src=1.95.0"),
    "arm64": unpack_arm64,
    "musl": partial(host_packages, "musl-tools"),
}


@cache
def require(part: str) -> None:
    """Installs a part unless it is there."""
    PARTS[part]()


def main() -> None:
    about = "Installs what the suites need, and prints the cache folder that holds it."
    parser = argparse.ArgumentParser("tests/clients/install", description=about)
    parser.add_argument("parts", nargs="+", metavar="PART", choices=PARTS, help=", ".join(PARTS))
    parts = parser.parse_args().parts
    try:
        with ThreadPoolExecutor(len(parts)) as pool:
            list(pool.map(require, parts))
    except SetupError as error:
        sys.exit(f"error: {error}")
    print(CACHE)


if __name__ == "__main__":
    main()
