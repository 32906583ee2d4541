"""Runs cargo in the checkout."""

import json
import subprocess
from functools import cache
from pathlib import Path

from .parts import ROOT, call


def cargo(verb: str, *arguments: str | Path, **variables: str) -> str:
    """Name a target and no package, to get the whole workspace's features and reuse its build."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    return call("env", f"--chdir={ROOT}", *settings, "cargo", "--quiet", verb, *arguments)


@cache
def target_folder() -> Path:
    describe = ["cargo", "metadata", "--format-version=1", "--no-deps"]
    return Path(json.loads(subprocess.check_output(describe, cwd=ROOT))["target_directory"])
