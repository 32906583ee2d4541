"""Running the host's programs, and the error that this package raises."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Goes before a command that must not outlive us, even if we are killed. QEMU ignores any gentler
# signal while it waits for a card.
ENDING_WITH_US = ("setpriv", "--pdeathsig=KILL", "--")


class GuestError(Exception):
    """The guest could not be installed or started, or it has stopped working."""


def call(*command: str | Path, folder: Path | None = None) -> str:
    """Runs a command for its output. If it fails, its messages become the error."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise GuestError(f"{words[0]} is needed and is not installed") from None
    if done.returncode != 0:
        raise GuestError(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def ending(status: int) -> str:
    """How a process ended, from its `returncode`."""
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
