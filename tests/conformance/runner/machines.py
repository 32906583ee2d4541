"""The machines that the suite runs on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    name: str
    targets: str
    options: str = ""
    emulated: bool = True
    # A regular expression for the cases that it runs.
    cases: str = ""


# What depends on how GPUs are connected.
LINKS = r"^((hardware_)?peers\.|copies\.(asynchronous|engines)|pools\.(links|access)|agents\.attributes)"
HIVES = LINKS + r"|^svm\.xnack"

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
        Machine("apart", "gfx906,gfx1030", "small-bar", cases=LINKS),
        Machine("xgmi", "gfx906,gfx906", "xgmi,numa=2", cases=LINKS),
        Machine("mi210-hive", "gfx90a,gfx90a,gfx90a", "xgmi", cases=HIVES),
        Machine("mi300-hive", "gfx942,gfx942", "kfd=1.17", cases=HIVES),
    )
}

# What the cases on HSA_OVERRIDE_GFX_VERSION present each chip as.
SIBLINGS = {"gfx906": "gfx900", "gfx1030": "gfx1031", "gfx1100": "gfx1101"}
