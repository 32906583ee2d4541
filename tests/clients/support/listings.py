"""Compares rocminfo's listings on the two runtimes, and with ours of `hsa info`."""

import re
from collections.abc import Sequence
from pathlib import Path

from tests.harness.builds import CLIENTS
from tests.harness.launch import AMD, OURS, Launcher, Runtime, from_debian_13
from tests.harness.parts import DEBIAN_13, call, require

ROCMINFO: dict[str, Sequence[str | Path]] = {
    "rocminfo-5": ["/usr/bin/rocminfo"],
    "rocminfo-6": from_debian_13(DEBIAN_13 / "usr/bin/rocminfo"),
}


def listing(launcher: Launcher, version: str, runtime: Runtime, gpus: str) -> str:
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
    """ROCr 6.3.3 overstates gfx12's grids along y and z, which its later releases do not (A7)."""

    def mend(match: re.Match[str]) -> str:
        return match[0].replace("4294967295(0xffffffff)", "65535(0xffff)".ljust(22))

    def of_agent(agent: str) -> str:
        is_gfx12 = re.search(r"^  Name: +gfx12", agent, re.MULTILINE)
        return re.sub(r"^ +[yz] .*", mend, agent, flags=re.MULTILINE) if is_gfx12 else agent

    return "".join(map(of_agent, re.split(r"(?m)(?=^Agent \d)", text)))


def check_rocminfo(launcher: Launcher, version: str, runtime: Runtime, gpus: str) -> None:
    found = listing(launcher, version, runtime, gpus)
    if runtime == OURS:
        expected = with_true_grid_limits(listing(launcher, version, AMD, gpus))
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
