"""The machines that the suite runs on."""

import re
from dataclasses import dataclass

from tests.harness.launch import AMD_5, AMD_6, Runtime
from tests.harness.releases import USUAL, Release


@dataclass(frozen=True)
class Machine:
    name: str
    targets: str
    options: str = ""
    emulated: bool = True
    # A regular expression for the cases that it gets, unless others are asked for.
    cases: str = ""
    # Older releases of AMD's runtime, which must pass WITNESSED here. Their lines are not compared.
    witnesses: tuple[Runtime, ...] = ()
    # What --emulate gets, if that is not the list of targets.
    description: str = ""

    def suits(self, release: Release) -> bool:
        """ROCr 7.2.4 does not start on a machine with a gfx8 chip."""
        return release == USUAL or "gfx803" not in self.targets

    def usually_runs(self, case: str) -> bool:
        return bool(re.search(self.cases, case))


# What depends on how GPUs are connected.
LINKS = r"^((hardware_)?peers\.|copies\.(asynchronous|engines)|pools\.(links|access)|agents\.attributes)"
HIVES = LINKS + r"|^svm\.xnack"
# What depends on the family of chips.
PER_FAMILY = r"^(hardware(_debugger)?|dispatch)\."
WITH_IMAGES = PER_FAMILY + r"|^(image_formats\.|images\.largest|samplers\.modes|newer_images\.)"
WITHOUT_SDMA = r"^(?!hardware\.(sdma_queue|rectangles))(hardware|dispatch)\."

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
        Machine(
            "mi300a-hive",
            "gfx942,gfx942",
            cases=HIVES + r"|^(hardware\.(pools|copies)|pools\.attributes|svm\.defaults)",
            description="mi300a,mi300a",
        ),
        Machine("retry", "gfx902", "retry", cases=r"^svm\.(defaults|kernels|xnack)|\.discards"),
        Machine("gfx803", "gfx803", cases=WITHOUT_SDMA, witnesses=(AMD_5, AMD_6)),
        Machine("raven-polaris", "gfx902,gfx803", cases=PER_FAMILY, witnesses=(AMD_6,)),
        Machine("gfx90a", "gfx90a", cases=PER_FAMILY),
        Machine("gfx942", "gfx942", cases=PER_FAMILY + r"|^newer_hip\."),
        Machine("gfx1010", "gfx1010", cases=WITH_IMAGES),
        Machine("gfx1035", "gfx1035", cases=PER_FAMILY),
        Machine("gfx1150", "gfx1150", cases=PER_FAMILY),
        Machine("gfx1201", "gfx1201", cases=WITH_IMAGES + r"|^(agents|isas)\.attributes"),
    )
}

WITNESSED = re.compile(r"dispatch\.(every_gpu|around_the_ring|barriers|fine_grained|scratch)$")

# What the cases on HSA_OVERRIDE_GFX_VERSION present each chip as.
SIBLINGS = {"gfx906": "gfx900", "gfx1030": "gfx1031", "gfx1100": "gfx1101"}
