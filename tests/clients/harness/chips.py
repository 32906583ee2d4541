"""Clients on the families that the other suites leave out, and on machines that mix chips."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import listings, programs
from .builds import CLIENTS, EVERY_TARGET, HIP_5, HIP_6, OPENCL, Toolchain, build, clang_openmp
from .jobs import Job, Selection, single
from .launch import OURS, Launcher, Runtime, from_debian_13

RAVEN_AND_POLARIS = "gfx902,gfx803"
THREE_GENERATIONS = "gfx906,gfx1102,gfx1032"
CARDS = ("gfx803", "gfx900,gfx908,gfx90a", "gfx942", "gfx1010,gfx1201", THREE_GENERATIONS)
HIP_6_TARGETS = ("gfx90a", "gfx942", "gfx1201")
# clang 19 has no OpenMP library for gfx12.
OPENMP_TARGETS = ("gfx803", "gfx90a", "gfx942", "gfx1151")
HIP_PROGRAMS = ("saxpy", "copies", "scratch", "shared_memory", "printf", "assert")

Check = Callable[[Launcher, Runtime, str], None]


def retarget(toolchain: Toolchain, gpus: str) -> Toolchain:
    targets = gpus.split(",")

    def flags(command: list[str]) -> list[str]:
        kept = [word for word in command if word not in EVERY_TARGET]
        return kept + [f"--offload-arch={target}" for target in targets if kept != command]

    compile, link = flags([*toolchain.compile]), flags([*toolchain.link])
    return replace(toolchain, compile=compile, link=link, targets=targets)


def check_listing(launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    listings.listing(launcher, "rocminfo-6", runtime, gpus)


def check_same_listing(launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    """An APU's listing differs from AMD's on purpose, in its sizes."""
    listings.check_rocminfo(launcher, "rocminfo-6", runtime, gpus)
    if runtime == OURS:
        listings.check_info(launcher, gpus, {})


def check_program(
    toolchain: Toolchain, program: Path, launcher: Launcher, runtime: Runtime, gpus: str
) -> None:
    programs.check(launcher, retarget(toolchain, gpus), program, runtime, gpus)


def check_on_each_gpu(
    toolchain: Toolchain, program: Path, launcher: Launcher, runtime: Runtime, gpus: str
) -> None:
    """The program names each GPU that it uses, in a line that starts with "on"."""
    executable = build(toolchain if toolchain == OPENCL else retarget(toolchain, gpus), program)
    command = from_debian_13(executable) if toolchain.debian_13 else [executable]
    outcome = launcher.run(runtime, gpus, command, programs.VARIABLES)
    outcome.expect_ok()
    used = re.findall(r"^on (gfx\w+)", outcome.output, re.MULTILINE)
    if sorted(used) != sorted(gpus.split(",")):
        raise outcome.fail(f"it ran on {used}")


def cases() -> Iterator[tuple[str, str, Check, bool]]:
    """Each case's machine, name and check, and whether a sample has it."""
    for gpus in CARDS:
        yield gpus, "rocminfo-as-on-amds", check_same_listing, False
    relay = CLIENTS / "chips/relay.hip"
    for gpus, hip in [(RAVEN_AND_POLARIS, HIP_5), (THREE_GENERATIONS, HIP_6)]:
        yield gpus, "rocminfo", check_listing, True
        yield gpus, f"{hip.name}/relay", partial(check_on_each_gpu, hip, relay), False
    for gpus in ("gfx1035", RAVEN_AND_POLARIS):
        check = partial(check_on_each_gpu, OPENCL, CLIENTS / "opencl/coo_to_dense.c")
        yield gpus, "opencl/coo_to_dense", check, True
    for gpus, hip in [("gfx803", HIP_5), *((target, HIP_6) for target in HIP_6_TARGETS)]:
        for name in HIP_PROGRAMS:
            check = partial(check_program, hip, CLIENTS / f"hip/{name}.hip")
            yield gpus, f"{hip.name}/{name}", check, (gpus, name) == ("gfx803", "saxpy")
    for gpus in OPENMP_TARGETS:
        for name in ("reductions", "mapping"):
            check = partial(check_program, clang_openmp("-O2"), CLIENTS / f"openmp/{name}.c")
            yield gpus, f"openmp/{name}", check, False


def jobs(selection: Selection) -> Iterator[Job]:
    for gpus, name, check, is_sampled in cases():
        for runtime in selection.runtimes:
            # The driver refuses ROCr 6.3.3's queues on gfx1151 (Q8).
            if runtime != OURS and (selection.sample or gpus == "gfx1151"):
                continue
            if is_sampled or not selection.sample:
                run = partial(check, selection.launcher, runtime, gpus)
                yield from single(selection, f"chips/{gpus}/{name}", runtime, gpus, run)
