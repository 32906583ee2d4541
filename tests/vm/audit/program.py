"""Builds `driver-audit`, and runs it on the imitation."""

from collections.abc import Sequence
from pathlib import Path

import pytest

from tests.harness.cargo import cargo, target_folder
from tests.harness.launch import OURS, Launcher
from tests.harness.session import hsa_under_test

from .transcripts import Transcript, parse


def audit_program(config: pytest.Config) -> Path:
    """It is built with the checkout's command, unless another command is under test."""
    if config.option.hsa:
        cargo("build", "--bin", "driver-audit")
    hsa_under_test(config)
    return target_folder() / "debug/driver-audit"


def on_imitation(
    launcher: Launcher, gpu: str, options: str, command: Sequence[str | Path]
) -> Transcript:
    outcome = launcher.run(OURS, gpu, command, {"HSA_VGPU_OPTIONS": options})
    outcome.expect_success()
    return parse(outcome.output)
