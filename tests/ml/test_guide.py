"""Follows the guide's page on machine learning, with the tiny model."""

import os
import re
import sys

import pytest

from tests.docs.pages import blocks
from tests.harness.parts import ROCM_6_4, ROCM_7_2, ROOT, call

from .frameworks import install_frameworks
from .installed import install_llama
from .llama import TINY

pytestmark = [pytest.mark.long, pytest.mark.ml]


def test_commands(launcher, tmp_path):
    install_llama()
    (tmp_path / "model.gguf").symlink_to(TINY.file())
    (tmp_path / "prompt.txt").write_text(TINY.prompt)
    counters = tmp_path / "counters"
    variables = {
        "PATH": f"{launcher.hsa.parent}:{os.path.dirname(sys.executable)}:/usr/bin",
        "HSA_VGPU_COUNTERS": counters,
    }
    commands = []
    for block in blocks(ROOT / "docs/guide/machine-learning.md"):
        if block.file:
            (tmp_path / block.file).write_text(block.code)
        else:
            commands += block.commands()
    assert commands
    for command in commands:
        root, own = (ROCM_7_2, install_frameworks()) if "python" in command else (ROCM_6_4, {})
        settings = [f"{name}={value}" for name, value in (variables | own).items()]
        # The software GPU stands in for the reader's card.
        command = command.replace("hsa run -- ", "hsa run --emulate -- ")
        counters.unlink(missing_ok=True)
        call(*root.mounted, "env", f"--chdir={tmp_path}", *settings, "sh", "-c", command)
        assert re.search("^dispatches [1-9]", counters.read_text(), re.MULTILINE), command
