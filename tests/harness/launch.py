"""Runs one client under `hsa run`, and gathers the evidence of what served it."""

import os
import re
import select
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import families
from .parts import ROCM, ROCM_6_4, ROCM_7_2, TRIXIE, DebianRoot, SetupError, require

HOST_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
DEBIAN_13_LIBRARIES = TRIXIE.libraries

# The statuses with which `hsa run` and the software GPU end a program.
OBJECTION_STATUS = 86
LAUNCHER_STATUSES = (OBJECTION_STATUS, 125, 126, 127)


@dataclass(frozen=True)
class Runtime:
    """One of AMD's runtimes, or ours if it has no path."""

    name: str
    path: Path | None = None
    part: str | None = None

    def install(self) -> None:
        if self.part:
            require(self.part)


OURS = Runtime("ours")
AMD = Runtime("amd", ROCM / "lib/libhsa-runtime64.so.1", "rocm")
AMD_5 = Runtime("amd-5.2.3", HOST_LIBRARIES / "libhsa-runtime64.so.1", "rocminfo-5")
AMD_6 = Runtime("amd-6.1.2", DEBIAN_13_LIBRARIES / "libhsa-runtime64.so.1", "rocminfo-6")
# These two run only inside their roots.
AMD_6_4 = Runtime("amd-6.4", ROCM_6_4.libraries / "libhsa-runtime64.so.1", "rocm-6.4")
AMD_7_2 = Runtime("amd-7.2", ROCM_7_2.libraries / "libhsa-runtime64.so.1", "rocm-7.2")
RUNTIMES = (OURS, AMD)


@dataclass(frozen=True)
class Outcome:
    """`status` is None after a time-out, and negative after a signal."""

    status: int | None
    output: str
    counters: Counter[str]

    @property
    def ending(self) -> str:
        return "timed out" if self.status is None else f"ended with status {self.status}"

    def expect_success(self) -> None:
        assert self.status == 0, self.ending

    def expect_failure(self) -> None:
        """The program or its runtime has ended it, and not the software GPU or a time-out."""
        assert self.status not in (0, None, *LAUNCHER_STATUSES), self.ending

    def expect_dispatches(self) -> None:
        assert self.counters["dispatches"], "the software GPU ran no kernel"

    def expect_ok(self) -> None:
        """One of our programs has run kernels, and found their results right."""
        self.expect_success()
        self.expect_text("^ok$")
        self.expect_dispatches()

    def expect_text(self, pattern: str) -> None:
        found = re.search(pattern, self.output, re.MULTILINE)
        assert found, f"{self.ending} and printed nothing like {pattern!r}"


def from_debian_13(program: Path) -> list[str | Path]:
    """The command that runs a Debian 13 program outside its root."""
    loader = DEBIAN_13_LIBRARIES / "ld-linux-x86-64.so.2"
    return [loader, "--library-path", DEBIAN_13_LIBRARIES, program]


def follow(process: subprocess.Popen[bytes], timeout: float, progress: bytes | None) -> bytes:
    """Collects the output, until its end or the deadline. `progress` in it renews the deadline."""
    assert process.stdout
    output = b""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        if not select.select([process.stdout], [], [], left)[0]:
            break
        chunk = os.read(process.stdout.fileno(), 1 << 16)
        if not chunk:
            process.wait(left)
            return output
        output += chunk
        if progress and progress in output[-len(chunk) - len(progress) + 1 :]:
            deadline = time.monotonic() + timeout
    raise subprocess.TimeoutExpired(process.args, timeout, output)


def our_runtime(hsa: Path) -> Path:
    """The library that the command gives its programs."""
    places = [
        hsa.parent / "libhsa_runtime64.so",
        hsa.parent.parent / "lib/hsa/libhsa-runtime64.so.1",
    ]
    if not (library := next((path for path in places if path.exists()), None)):
        raise SetupError(f"{hsa} has no runtime library beside it")
    return library


@dataclass(frozen=True)
class Launcher:
    """An `hsa` command, and the seconds that it gives each client."""

    hsa: Path
    timeout: float
    # The words before `hsa` in each command.
    prefix: Sequence[str] = ()
    # Where each client gets a folder of its own, if not among the temporary files.
    scratch_parent: Path | None = None
    # The subcommand that starts clients.
    verb: Sequence[str | Path] = ("run",)

    def checking(self, *flags: str | Path) -> "Launcher":
        """A launcher whose clients run under `hsa check`, so that a finding is their failure."""
        return replace(self, verb=("check", *flags))

    def inside(self, root: DebianRoot) -> "Launcher":
        """A launcher whose clients find the root's programs and libraries at their usual paths."""
        return replace(self, prefix=root.mounted)

    def call(
        self, *arguments: str | Path, folder: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs the command itself."""
        return subprocess.run(
            [*self.prefix, self.hsa, *arguments],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=self.timeout,
            check=False,
        )

    def run(
        self,
        runtime: Runtime,
        gpus: str,
        command: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        progress: bytes | None = None,
        verb: Sequence[str | Path] = (),
        folder: Path | None = None,
    ) -> Outcome:
        """Runs a client. It is a failure if it loads any HSA runtime but the chosen one."""
        runtime.install()
        choice = [f"--runtime={runtime.path}"] if runtime.path else []
        with tempfile.TemporaryDirectory(prefix="hsa-client-", dir=self.scratch_parent) as name:
            scratch = Path(name)
            evidence = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(scratch / "loader")}
            words = [
                *self.prefix,
                self.hsa,
                *(verb or self.verb),
                *self.machine_flags(gpus),
                *choice,
                "--",
            ]
            variables = {**evidence, **(variables or {})}
            outcome = self.execute([*words, *command], variables, folder or scratch, progress)
            log = "".join(path.read_text(errors="replace") for path in scratch.glob("loader.*"))
        # pytest shows this if the test fails.
        print(
            f"On {runtime.name}, it {outcome.ending}:", *outcome.output.splitlines()[-60:], sep="\n"
        )
        started = re.findall(r"calling init: (.*/libhsa.runtime64[^/\n]*)$", log, re.MULTILINE)
        loaded = {Path(path).resolve() for path in started}
        chosen = (runtime.path or our_runtime(self.hsa)).resolve()
        assert loaded == {chosen}, f"loaded {sorted(map(str, loaded))} as the runtime"
        return outcome

    def machine_flags(self, gpus: str) -> list[str]:
        """This and `execute` are what differs on Linux's own driver, in tests/vm."""
        return [f"--emulate={gpus}"]

    def execute(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        folder: Path,
        progress: bytes | None,
    ) -> Outcome:
        with tempfile.NamedTemporaryFile("r", prefix="hsa-counters-") as counted:
            with families.start(
                command,
                cwd=folder,
                env={**os.environ, "HSA_VGPU_COUNTERS": counted.name, **variables},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as process:
                try:
                    output, status = follow(process, self.timeout, progress), process.returncode
                except subprocess.TimeoutExpired as expired:
                    output, status = expired.output or b"", None
            counters: Counter[str] = Counter()
            for line in counted:
                counter, value = line.rsplit(maxsplit=1)
                counters[counter] += int(value)
        return Outcome(status, output.decode(errors="replace"), counters)
