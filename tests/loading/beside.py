"""Builds the program that uses the runtime beside a libhsakmt, and lists the orders to try."""

from pathlib import Path

from tests.harness.parts import ROCM, TRIXIE, require

from .mocks import RPATH, Mocks

HEADERS = f"-isystem{ROCM}/include"
BOTH_WORK = "work thunk_work work thunk_work"

# The steps of beside.c and thunk.c.
ORDERS = {
    "runtime-first": f"load start work thunk_start thunk_queue {BOTH_WORK} thunk_stop work stop",
    "thunk-first": f"load thunk_start start thunk_queue {BOTH_WORK} stop thunk_work start work",
    "thunk-has-events": f"load thunk_start thunk_event thunk_queue start {BOTH_WORK} stop",
    "thunk-has-enabled": "load thunk_start thunk_enable start work stop thunk_is_enabled",
    "forked-worker": "load fork_worker work stop",
    "virtual-memory": "load start thunk_start map stop",
}


def program(mocks: Mocks) -> Path:
    require("rocm")
    runtime = [f"{ROCM}/lib/libhsa-runtime64.so.1", "-Wl,--allow-shlib-undefined"]
    return mocks.program("beside", "beside.c", HEADERS, "-rdynamic", *runtime)


def static_thunk(mocks: Mocks, *flags: str) -> Path:
    """ROCm 6.3.3's libhsakmt, hidden inside the library."""
    require("rocm")
    inside = [f"{ROCM}/lib/libhsakmt.a", "-Wl,--exclude-libs,ALL"]
    needed = [f"-L{ROCM}/lib", "-ldrm_amdgpu", "-ldrm", "-lnuma", f"{RPATH}{ROCM}/lib"]
    return mocks.library("libthunk.so", "thunk.c", HEADERS, *flags, *inside, *needed)


def debian_thunk(mocks: Mocks) -> Path:
    """It needs Debian 13's libhsakmt."""
    require("rocm")
    require("hsakmt")
    return mocks.library("libthunk.so", "thunk.c", HEADERS, TRIXIE.libraries / "libhsakmt.so.1")
