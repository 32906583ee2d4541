"""Unpacks Debian's packages into a folder, with an apt state of its own and no need for root."""

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from .host import GuestError, call

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def mirror() -> str:
    """Where the host's apt gets Debian from."""
    listing = ["apt-get", "indextargets", "--format=$(REPO_URI)"]
    # A label is known only after `apt-get update`, which a new machine has not run.
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    unlabelled = ["--no-release-info", f"Release: {release}", "Component: main"]
    found = call(*listing, "Label: Debian").split() or call(*listing, *unlabelled).split()
    if not found or not KEYRING.exists():
        raise GuestError(f"apt must know a mirror of Debian, and {KEYRING} must be installed")
    return found[0]


class Archive:
    """The amd64 packages of some suites. Where several have a package, the last suite's is used."""

    def __init__(self, suites: Sequence[str], scratch: Path) -> None:
        self._scratch = scratch
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "status").touch()
        source = f"deb [signed-by={KEYRING} target=Packages] {mirror()}"
        (scratch / "sources.list").write_text("".join(f"{source} {s} main\n" for s in suites))
        # The host's settings stay, for its proxy. Its hooks are about the host's own packages.
        hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"]
        (scratch / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
        settings = {
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::Etc::Preferences": "/dev/null",
            "Dir::Etc::PreferencesParts": "/dev/null",
            "Dir::State": scratch,
            "Dir::State::status": scratch / "status",
            "Dir::Cache": scratch,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": "amd64",
            "APT::Architectures": "amd64",
            "APT::Default-Release": suites[-1],
            "APT::Install-Recommends": "false",
            "Acquire::Retries": "3",
        }
        self._apt = ["apt-get", f"--config-file={scratch / 'apt.conf'}"]
        self._apt += [f"--option={name}={value}" for name, value in settings.items()]
        call(*self._apt, "update", "--error-on=any")

    def with_dependencies(self, *packages: str) -> list[str]:
        """What installing the packages on an empty system would install, as NAME=VERSION."""
        plan = [line.split() for line in call(*self._apt, "-s", "install", *packages).splitlines()]
        return [f"{words[1]}={words[2].lstrip('(')}" for words in plan if words[:1] == ["Inst"]]

    def unpack(self, packages: Sequence[str], into: Path) -> None:
        downloads = self._scratch / "downloads"
        downloads.mkdir()
        call(*self._apt, "download", *packages, folder=downloads)
        for package in downloads.iterdir():
            call("dpkg-deb", "--extract", package, into)
        shutil.rmtree(downloads)
