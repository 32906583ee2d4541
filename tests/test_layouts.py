"""Each size, offset, constant and request number of kfd-sys, against the C headers."""

import shutil

from tests.harness.cargo import cargo
from tests.harness.parts import DEBIAN_13, ROCM, call, require


def test_against_linux_6_12_and_rocr_6_3(tmp_path):
    require("rocm")
    require("kernel-headers")
    # Only the driver's headers come from the newer kernel. The rest stay the host's.
    shutil.copytree(DEBIAN_13 / "usr/include/drm", tmp_path / "drm")
    (tmp_path / "linux").mkdir()
    for header in (DEBIAN_13 / "usr/include/linux").glob("kfd_*.h"):
        shutil.copy(header, tmp_path / "linux")

    source = cargo("run", "--example=header_check")
    assert "_Static_assert" in source
    (tmp_path / "check.c").write_text(source)
    call("cc", "-fsyntax-only", f"-I{tmp_path}", f"-I{ROCM}/include", tmp_path / "check.c")
