"""Builds the workspace for aarch64 and for musl, on x86-64 Debian 12, and runs it there."""

import shutil
from pathlib import Path

import pytest

from tests.harness.cargo import cargo, target_folder
from tests.harness.parts import ARM64, RUST_SOURCE, call, require

HERE = Path(__file__).resolve().parent
AARCH64, MUSL = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-musl"

TRY = """set -ex
export XDG_CACHE_HOME=$PWD/cache
./hsa doctor --emulate=gfx803,gfx906
./hsa run --emulate -- ./client
# This takes the path of a real card: the C library's open, ioctl and mmap.
LD_PRELOAD=$PWD/libhsa_vgpu_shim.so ./hsa selftest
echo all passed
"""

INIT = """#!/busybox sh
/busybox mount -t proc proc /proc
/busybox mount -t devtmpfs dev /dev
/busybox grep stack /proc/self/maps
/busybox sh try
/busybox poweroff -f
"""


def cargo_for(host, verb, **settings):
    """Returns the folder of the results. With the standard library built too, the toolchain needs
    no further target."""
    require("rust-src")
    folder = target_folder() / "other-hosts"
    prefix = f"CARGO_TARGET_{host.upper().replace('-', '_')}"
    cargo(
        verb,
        "--workspace",
        f"--target={host}",
        f"--target-dir={folder}",
        "-Zbuild-std=std,panic_unwind",
        "--config=profile.dev.debug=false",
        "--config=profile.dev.package.hsa-vgpu.opt-level=0",
        "--config=profile.dev.package.hsa-vgpu-shader.opt-level=0",
        RUSTC_BOOTSTRAP="1",
        __CARGO_TESTS_ONLY_SRC_ROOT=f"{RUST_SOURCE}/lib/rustlib/src/rust/library",
        **{f"{prefix}_{name}": value for name, value in settings.items()},
    )
    return folder / host / "debug"


def prepare(root, host, compiler, **settings):
    """Installs a build in `root`, with the script that tries it."""
    built = cargo_for(host, "build", LINKER=compiler, **settings)
    for name in ("hsa", "libhsa_runtime64.so", "libhsa_vgpu_shim.so", "libhsa_redirect.so"):
        shutil.copy(built / name, root)
    call(compiler, HERE / "client.c", "-o", root / "client")
    (root / "try").write_text(TRY)


def test_aarch64_compiles():
    cargo_for(AARCH64, "check")


@pytest.mark.long
@pytest.mark.hosts
@pytest.mark.timeout(2 * 3600)
def test_aarch64(tmp_path):
    """A whole machine, since an emulated process would have this kernel's addresses and calls."""
    require("arm64")
    root, archive = tmp_path / "root", tmp_path / "root.cpio"
    for folder in ("lib", "proc"):
        (root / folder).mkdir(parents=True)
    prepare(root, AARCH64, "aarch64-linux-gnu-gcc")
    for pattern in ("ld-*", "libc.so*", "libm.so*", "libresolv.so*", "libgcc_s.so*"):
        for library in (ARM64 / "lib/aarch64-linux-gnu").glob(pattern):
            shutil.copy(library, root / "lib")
    shutil.copy(ARM64 / "bin/busybox", root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    call("sh", "-c", 'cd "$0" && find . | cpio --create --format=newc > "$1"', root, archive)
    [kernel] = (ARM64 / "boot").glob("vmlinuz-*")
    # Its clock counts instructions, so the self-test's time limit does not depend on this machine.
    machine = "-machine virt -cpu neoverse-n1 -m 4G -icount shift=0,sleep=off -nic none"
    boot = ["-kernel", kernel, "-initrd", archive, "-append", "quiet panic=-1"]
    output = call("qemu-system-aarch64", *machine.split(), "-nographic", "-no-reboot", *boot)
    print(output)
    assert "all passed" in output.splitlines()


@pytest.mark.long
@pytest.mark.hosts
def test_musl(tmp_path):
    require("musl")
    unwinder = target_folder() / "other-hosts/unwinder"
    unwinder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(call("gcc", "-print-file-name=libgcc_eh.a").strip(), unwinder / "libgcc_s.a")
    call("musl-gcc", "-fPIC", "-c", HERE / "find_object.c", "-o", unwinder / "find_object.o")
    call("ar", "rs", unwinder / "libgcc_s.a", unwinder / "find_object.o")
    prepare(tmp_path, MUSL, "musl-gcc", RUSTFLAGS=f"-L{unwinder}")
    assert "all passed" in call("env", f"--chdir={tmp_path}", "sh", "try").splitlines()
