"""A threaded HIP program, with one driver call failing. HIP does not survive every refusal."""

from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, HIP_6, build
from tests.harness.launch import AMD, OURS
from tests.harness.session import row

TARGET = "gfx906"
PROGRAM = CLIENTS / "hip/threads.hip"


def crashes(launcher, runtime, points):
    """The failing calls, of `points` spread evenly, after which the program crashes, hangs or is wrong."""
    command = [build(HIP_6.retarget(TARGET), PROGRAM)]
    healthy = launcher.run(runtime, TARGET, command)
    healthy.expect_ok()
    calls = healthy.counters["driver_calls"]
    assert calls > points
    launcher, found = replace(launcher, timeout=min(launcher.timeout, 60)), {}
    for call in (1 + calls * (2 * point + 1) // (2 * points) for point in range(points)):
        options = {"HSA_VGPU_OPTIONS": f"fail-call={call}:ENOMEM"}
        outcome = launcher.run(runtime, TARGET, command, options)
        if outcome.status != 0:
            found[call] = outcome.ending
    print(f"{runtime.name}: {len(found)} of {points} points, in {calls} calls: {found}")
    return found


@pytest.mark.parametrize("points", [row(8, sample=True), row(100, sample=False)])
def test_hip_crashes_no_more_often_than_on_rocr(launcher, points):
    ours = crashes(launcher, OURS, points)
    assert not ours or len(ours) <= len(crashes(launcher, AMD, points))
