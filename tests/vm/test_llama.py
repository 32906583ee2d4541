"""llama.cpp with a tiny model, compared with its CPU back end on the host."""

import tempfile
from pathlib import Path

import pytest

from tests.harness.launch import OURS
from tests.harness.session import hsa_under_test
from tests.ml.llama import TINY, check_tokens

from .support.adapters import GuestLauncher
from .support.cells import FOR_CLIENTS, on


@pytest.mark.ml
@pytest.mark.parametrize("machine", [on(it, group="clients", sample=False) for it in FOR_CLIENTS])
def test_tiny_model(pytestconfig, guests, seconds, machine):
    launcher = GuestLauncher(
        hsa_under_test(pytestconfig),
        seconds,
        scratch_parent=guests.writable,
        guests=guests,
        machine=machine,
        case="ours llama.cpp",
    )
    with tempfile.TemporaryDirectory(dir=guests.writable) as folder:
        text, _ = check_tokens(launcher, OURS, *machine.gpus, TINY, Path(folder))
    assert len(text) == TINY.tokens
