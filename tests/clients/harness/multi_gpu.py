"""HIP programs on machines with two GPUs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .builds import CLIENTS, EVERY_TARGET, HIP_6, build
from .jobs import Job, Selection, single
from .launch import Launcher, Runtime

FOLDER = CLIENTS / "multi_gpu"


@dataclass(frozen=True)
class Case:
    """A program on one machine. It is told whether to expect peer access, or XNACK."""

    name: str
    program: str
    gpus: str
    options: str = ""
    expected: bool = True
    variables: Mapping[str, str] = field(default_factory=dict)
    in_sample: bool = True


HIP_CASES = [
    Case("peers-pcie", "peers.hip", "gfx1030,gfx1030"),
    Case("peers-xgmi", "peers.hip", "gfx90a,gfx90a", "xgmi,numa=2"),
    Case("peers-apart", "peers.hip", "gfx1030,gfx90a", "small-bar", False, in_sample=False),
    Case("managed", "managed.hip", "gfx1030,gfx1030", expected=False, in_sample=False),
    Case("managed-xnack", "managed.hip", "gfx90a,gfx90a", variables={"HSA_XNACK": "1"}),
]

TWO_TARGETS = [word for word in HIP_6.compile if word not in EVERY_TARGET]
TWO_TARGETS += ["--offload-arch=gfx1030", "--offload-arch=gfx90a"]


def check_hip(launcher: Launcher, case: Case, runtime: Runtime) -> None:
    program = build(replace(HIP_6, compile=TWO_TARGETS), FOLDER / case.program)
    variables = {"HSA_VGPU_OPTIONS": case.options, **case.variables}
    outcome = launcher.run(runtime, case.gpus, [program, str(int(case.expected))], variables)
    outcome.expect_ok()


def hip(selection: Selection) -> Iterator[Job]:
    for case in HIP_CASES:
        for runtime in selection.runtimes if case.in_sample or not selection.sample else ():
            run = partial(check_hip, selection.launcher, case, runtime)
            yield from single(selection, f"multi-gpu/{case.name}", runtime, case.gpus, run)
