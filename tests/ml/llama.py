"""llama.cpp's commands and models, and the comparison of a GPU's tokens with the CPU's."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.harness.built import kept
from tests.harness.launch import Launcher, Runtime
from tests.harness.parts import ROCM_6_4, call

from .installed import MODEL_TOOLS, install_llama, install_model_tools


@dataclass(frozen=True)
class Model:
    """One of `write_model.py`'s models, with a prompt and the number of tokens to follow it."""

    name: str
    prompt: str
    tokens: int

    def file(self) -> Path:
        writer = Path(__file__).with_name("write_model.py")

        def write(path: Path) -> None:
            install_model_tools()
            call("env", f"PYTHONPATH={MODEL_TOOLS}", sys.executable, "-P", writer, self.name, path)

        return kept(f"model-{self.name}", [writer], write)

    def completion(self, on_gpu: bool) -> list[str | Path]:
        """The command, for the root of ROCm 6.4, that prints the prompt and the likeliest tokens."""
        install_llama()
        command: list[str | Path] = ["llama-completion", "--model", self.file()]
        command += ["--prompt", self.prompt, "--predict", str(self.tokens)]
        command += "--temp 0 -no-cnv --no-warmup --fit off --ctx-size 256 --threads 1".split()
        return [*command, *(["--gpu-layers", "99"] if on_gpu else ["--device", "none"])]


# Only prompts of more than eight tokens are multiplied as matrices. The back ends round in different
# ways, which moves a logit by a few hundredths, so these prompts lead to no near tie: after this
# one, each token wins by 0.26 or more.
TINY = Model("tiny", "TheQuickBrownFoxJumpsOverTheLazyDog24Times", 12)
SMOLLM2 = Model("smollm2", "Rome is the capital of Italy. The capital of France is", 4)

SAVE_OUTPUT = ["sh", "-c", 'exec "$@" > "$0"']


def check_tokens(
    launcher: Launcher, runtime: Runtime, gpus: str, model: Model, folder: Path
) -> tuple[str, set[str]]:
    """Returns the text that follows the prompt, and the names of the kernels that computed it."""
    call(*ROCM_6_4.mounted, *SAVE_OUTPUT, folder / "cpu", *model.completion(on_gpu=False))
    command = [*SAVE_OUTPUT, folder / "gpu", *model.completion(on_gpu=True), "--verbosity", "4"]
    if "," in gpus:
        # The output counts as a layer, so an even split would give the second GPU nothing else.
        command += ["--tensor-split", "1,2"]
    # HIP logs each launch to a file of this name and the process's id.
    log = {"AMD_LOG_LEVEL": "3", "AMD_LOG_MASK": "128", "AMD_LOG_LEVEL_FILE": str(folder / "hip")}
    outcome = launcher.inside(ROCM_6_4).run(runtime, gpus, command, log)
    outcome.expect_success()
    outcome.expect_dispatches()
    outcome.expect_text(r"offloaded (\d+)/\1 layers to GPU")
    for gpu in range(len(gpus.split(","))):
        outcome.expect_text(f"ROCm{gpu} KV buffer size")

    on_cpu, on_gpu = ((folder / name).read_text() for name in ("cpu", "gpu"))
    assert on_gpu == on_cpu, f"the GPU gave {on_gpu!r}, and the CPU {on_cpu!r}"
    launches = next(folder.glob("hip_*")).read_text()
    kernels = set(re.findall(r"ShaderName : (?:void )?(\w+)", launches))
    return on_gpu.removeprefix(model.prompt).rstrip(), kernels
