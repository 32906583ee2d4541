"""rocminfo and clinfo, which describe the machine."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from .builds import CLIENTS
from .jobs import Job, Selection, single
from .launch import AMD, AMD_5, AMD_6, OURS, Failure, Launcher, Runtime, from_debian_13
from .parts import DEBIAN_13, call, require
from .programs import VARIABLES

ROCMINFO: dict[str, tuple[Sequence[str | Path], Runtime]] = {
    "rocminfo-5": (["/usr/bin/rocminfo"], AMD_5),
    "rocminfo-6": (from_debian_13(DEBIAN_13 / "usr/bin/rocminfo"), AMD_6),
}


def listing(launcher: Launcher, version: str, runtime: Runtime, gpus: str) -> str:
    require(version)
    outcome = launcher.run(runtime, gpus, ROCMINFO[version][0])
    outcome.expect_success()
    if re.findall(r"^  Name: +(gfx\w+)", outcome.output, re.MULTILINE) != gpus.split(","):
        raise outcome.fail(f"the agents are not {gpus}")
    outcome.expect_text(r"\*\*\* Done \*\*\*")
    return outcome.output


def comparable(text: str) -> list[str]:
    """The lines of a listing, with the values that are meant to differ left out."""
    listed = (CLIENTS / "rocminfo-differences.txt").read_text().splitlines()
    fields = tuple(line for line in listed if line and not line.startswith("#"))
    lines = [line.rstrip() for line in text.splitlines()]
    return [line.split(":")[0] if line.lstrip().startswith(fields) else line for line in lines]


def check_rocminfo(launcher: Launcher, version: str, runtime: Runtime, gpus: str) -> None:
    found = listing(launcher, version, runtime, gpus)
    if runtime == OURS:
        expected = comparable(listing(launcher, version, AMD, gpus))
        changes = difflib.unified_diff(expected, comparable(found), "amd", "ours", lineterm="")
        if differences := "\n".join(changes):
            raise Failure(differences)


def check_info(launcher: Launcher, gpus: str, variables: dict[str, str]) -> None:
    """Only the runtime's own version may differ. Padding counts, and colour does not."""

    def lines(text: str) -> list[str]:
        plain = re.sub(r"\x1b\[\d+m|^hsa: warning: .*\n", "", text, flags=re.MULTILINE)
        return re.sub(r"(Runtime (Ext )?Version:).*", r"\1", plain).splitlines()

    require("rocminfo-6")
    theirs = launcher.run(AMD, gpus, ROCMINFO["rocminfo-6"][0], variables)
    theirs.expect_success()
    settings = [f"{name}={value}" for name, value in variables.items()]
    ours = call("env", *settings, launcher.hsa, "info", "--rocminfo", f"--emulate={gpus}")
    changes = difflib.unified_diff(lines(theirs.output), lines(ours), "amd", "ours", lineterm="")
    if differences := "\n".join(changes):
        raise Failure(differences)


def info(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    together = ",".join(selection.targets)
    cases = [(gpus, "") for gpus in dict.fromkeys([*selection.targets, together])]
    cases += [
        ("gfx906,gfx1030,gfx1100", "ROCR_VISIBLE_DEVICES=2,0"),
        ("gfx1030", "HSA_OVERRIDE_GFX_VERSION=10.3.1"),
        ("gfx906", "HSA_VGPU_OPTIONS=kfd=1.11,small-bar"),
        ("gfx906,gfx1100", "HSA_FORCE_FINE_GRAIN_PCIE=1"),
    ]
    for gpus, setting in cases:
        variables = dict([setting.split("=", 1)] if setting else [])
        run = partial(check_info, selection.launcher, gpus, variables)
        yield from single(selection, "info", OURS, f"{gpus} {setting}".strip(), run)


def rocminfo(selection: Selection) -> Iterator[Job]:
    machines = dict.fromkeys([*selection.targets, ",".join(selection.targets)])
    for version, (_, packaged) in ROCMINFO.items():
        with_packaged = [packaged] if AMD in selection.runtimes else []
        for runtime in [*selection.runtimes, *with_packaged]:
            # ROCr 5.2.3 is older than gfx1100.
            for gpus in (gpus for gpus in machines if runtime != AMD_5 or "gfx1100" not in gpus):
                run = partial(check_rocminfo, selection.launcher, version, runtime, gpus)
                yield from single(selection, version, runtime, gpus, run)


def check_clinfo(launcher: Launcher, runtime: Runtime, target: str) -> None:
    require("opencl")
    command = from_debian_13(DEBIAN_13 / "usr/bin/clinfo")
    outcome = launcher.run(runtime, target, command, VARIABLES)
    outcome.expect_success()
    outcome.expect_text(rf"Device Name +{target}\b")
    # clinfo builds a kernel to learn this, and prints an error in its place if it cannot.
    outcome.expect_text(r"Preferred work group size multiple \(kernel\) +(32|64)$")
    outcome.expect_text(r"Image support +Yes$")
    outcome.expect_text("ICD loader Profile")


def clinfo(selection: Selection) -> Iterator[Job]:
    for runtime in selection.runtimes:
        for target in selection.targets:
            run = partial(check_clinfo, selection.launcher, runtime, target)
            yield from single(selection, "clinfo", runtime, target, run)
