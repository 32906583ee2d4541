"""The machines that the suite runs on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    name: str
    targets: str
    options: str = ""
    emulated: bool = True


MACHINES = {
    machine.name: machine
    for machine in (
        Machine("gfx906", "gfx906"),
        Machine("gfx1030", "gfx1030"),
        Machine("gfx1100", "gfx1100"),
        Machine("two-gpus", "gfx1100,gfx906"),
        Machine("small-bar", "gfx1030", "small-bar"),
        Machine("kfd-1.11", "gfx906", "kfd=1.11"),
        Machine("no-atomics", "gfx906", "no-atomics,no-svm"),
    )
}

# What the cases on HSA_OVERRIDE_GFX_VERSION present each chip as.
SIBLINGS = {"gfx906": "gfx900", "gfx1030": "gfx1031", "gfx1100": "gfx1101"}
