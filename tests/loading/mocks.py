"""Small libraries and programs, laid out as distributions lay out theirs."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness.builds import HOST_CC
from tests.harness.parts import call

HERE = Path(__file__).parent
SONAME = "libhsa-runtime64.so.1"
RPATH = "-Wl,--disable-new-dtags,-rpath,"
RUNPATH = "-Wl,--enable-new-dtags,-rpath,"


@dataclass(frozen=True)
class Mocks:
    """Builds them in a folder."""

    folder: Path

    def program(self, name: str, source: str, *flags: str | Path) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        call(*HOST_CC, HERE / source, "-o", path, "-Wl,--no-as-needed", *flags)
        return path

    def library(self, name: str, source: str, *flags: str | Path) -> Path:
        return self.program(name, source, "-shared", "-fPIC", *flags)

    def runtime(self, name: str, soname: str | None = None) -> Path:
        """A runtime with AMD's symbol version. Its SONAME is its file's name, unless one is given."""
        versions = self.folder / "versions.map"
        versions.write_text("ROCR_1 { global: hsa_*; local: *; };")
        flags = [f"-Wl,--version-script={versions}", f"-Wl,-soname,{soname or Path(name).name}"]
        return self.library(name, "bundled.c", *flags)
