"""Compares rocminfo's listings on the two runtimes, and with ours of `hsa info`."""

import re
from collections.abc import Sequence
from pathlib import Path

from tests.harness.builds import CLIENTS
from tests.harness.launch import AMD, AMD_6_4, OURS, Launcher, Runtime, from_debian_13
from tests.harness.parts import DEBIAN_13, PARTS, call, require

ROCMINFO: dict[str, Sequence[str | Path]] = {
    "rocminfo-5": ["/usr/bin/rocminfo"],
    "rocminfo-6": from_debian_13(DEBIAN_13 / "usr/bin/rocminfo"),
    # It comes with the roots of ROCm 6.4 and 7.2.
    "rocminfo-7": ["rocminfo"],
}


def listing(launcher: Launcher, version: str, runtime: Runtime, gpus: str) -> str:
    if version in PARTS:
        require(version)
    outcome = launcher.run(runtime, gpus, ROCMINFO[version])
    outcome.expect_success()
    assert re.findall(r"^  Name: +(gfx\w+)", outcome.output, re.MULTILINE) == gpus.split(",")
    outcome.expect_text(r"\*\*\* Done \*\*\*")
    return outcome.output


def comparable(text: str) -> list[str]:
    """The lines of a listing, with the values that are meant to differ left out."""
    listed = (CLIENTS / "rocminfo-differences.txt").read_text().splitlines()
    fields = tuple(line for line in listed if line and not line.startswith("#"))
    lines = [line.rstrip() for line in text.splitlines()]
    return [line.split(":")[0] if line.lstrip().startswith(fields) else line for line in lines]


def with_true_grid_limits(text: str) -> str:
    """Only gfx12 limits grids along y and z (A7). ROCr 6.3.3 limits none, and 7.2.4 every chip's."""

    def of_agent(agent: str) -> str:
        chip = re.search(r"^  Name: +gfx(12)?", agent, re.MULTILINE)
        for axis in "xyz" if chip else "":
            limit = 0xFFFF if chip and chip[1] and axis != "x" else 0xFFFF_FFFF
            value = f"{limit}({limit:#x})".ljust(35)
            agent = re.sub(rf"(?m)^( +{axis} +)\d{{5,}}.*", rf"\g<1>{value}", agent)
        return agent

    return "".join(map(of_agent, re.split(r"(?m)(?=^Agent \d)", text)))


def check_rocminfo(launcher: Launcher, version: str, gpus: str, reference: Runtime = AMD) -> None:
    found = listing(launcher, version, OURS, gpus)
    if reference == AMD:
        # ROCr 6.3.3 is older than generic targets.
        found = re.sub(r"(?m)^    ISA 2 *\n +Name: .*-generic.*\n(      .*\n)+", "", found)
    expected = with_true_grid_limits(listing(launcher, version, reference, gpus))
    if reference == AMD_6_4:
        # That target has no such feature, and ROCr 7.2.4 leaves it out as we do.
        expected = expected.replace("gfx9-generic:sramecc+", "gfx9-generic")
    assert comparable(found) == comparable(expected)


def check_info(launcher: Launcher, gpus: str, variables: dict[str, str]) -> None:
    """Only the runtime's own version may differ. Padding counts, and colour does not."""

    def lines(text: str) -> list[str]:
        plain = re.sub(r"\x1b\[\d+m|^hsa: warning: .*\n", "", text, flags=re.MULTILINE)
        return re.sub(r"(Runtime (Ext )?Version:).*", r"\1", plain).splitlines()

    require("rocminfo-6")
    theirs = launcher.run(AMD, gpus, ROCMINFO["rocminfo-6"], variables)
    theirs.expect_success()
    settings = [f"{name}={value}" for name, value in variables.items()]
    ours = call("env", *settings, launcher.hsa, "info", "--rocminfo", f"--emulate={gpus}")
    assert lines(ours) == lines(with_true_grid_limits(theirs.output))
