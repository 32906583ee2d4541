"""HIP kernels that print, assert and allocate, through the Rust API and with no HIP library."""

from array import array

import pytest

from tests.harness.builds import CLIENTS, HIP_5, HIP_6, TARGETS, build_code_object
from tests.harness.cargo import cargo
from tests.harness.parts import ROOT


@pytest.mark.parametrize("toolchain", [HIP_6, HIP_5])
@pytest.mark.parametrize("target", TARGETS)
def test_launch(launcher, toolchain, target, tmp_path):
    code = build_code_object(toolchain, CLIENTS / "host_calls.hip")

    def launch(*arguments):
        (tmp_path / "result").unlink(missing_ok=True)
        return launcher.call("launch", f"--emulate={target}", code, *arguments, folder=tmp_path)

    def result():
        return list(array("i", (tmp_path / "result").read_bytes()))

    lines = [f"lane {i}: 0xff {i + 0.5:6.2f} {'long ' * 20}{(1 << 40) + i}\n" for i in (0, 69)]
    done = launch("report", "--grid=70", "--group=70", "out:result:8")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines(keepends=True)) == lines
    assert result() == [len(line) for line in lines]

    done = launch("bounded", "--grid=64", "--group=64", "u32:63", "out:result:256")
    assert "assertion `threadIdx.x < limit' failed" in done.stderr
    # gfx1100 skips traps, and clang 17 does not make up for that, so anything may follow (X3).
    if (toolchain, target) != (HIP_5, "gfx1100"):
        assert (done.returncode, done.stdout) == (1, "")
        assert not (tmp_path / "result").exists()

    done = launch("allocate", "--grid=8", "--group=8", "out:result:32")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert result() == [sum(range(1 << 2 * i)) for i in range(8)]


def test_example():
    code = build_code_object(HIP_6, ROOT / "runtime/examples/kernels/histogram.hip")
    output = cargo("run", "--example=hip", "--", code, "--emulate")
    assert "the GPU counts in 4 blocks\n" in output
    assert "values[i] < 8" in output
