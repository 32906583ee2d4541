"""Fuzzes each parser with cargo-fuzz. The corpus and any findings are kept in target/fuzz/TARGET.

To repeat a finding, pass its file to the target's binary.
"""

import re
from pathlib import Path

import pytest

from tests.harness.cargo import target_folder
from tests.harness.parts import CARGO_FUZZ, ROOT, call, require

HERE = Path(__file__).resolve().parent
OBJECTS = ROOT / "loader/tests/objects"

TOPOLOGY = """@generation_id
1
@nodes/0/gpu_id
0
@nodes/0/properties
cpu_cores_count 8
@nodes/1/gpu_id
4660
@nodes/1/properties
simd_count 192
simd_per_cu 2
array_count 12
simd_arrays_per_engine 2
num_xcc 1
max_slots_scratch_cu 32
lds_size_in_kb 64
gfx_target_version 110000
location_id 768
unique_id 7
mem_banks_count 2
io_links_count 1
p2p_links_count 0
caches_count 1
@nodes/1/mem_banks/0/properties
heap_type 1
size_in_bytes 25753026560
@nodes/1/io_links/0/properties
type 2
node_to 0
flags 1
@nodes/1/caches/0/properties
level 1
size 32
"""


def metadata_of(file):
    notes = re.finditer(rb"(....) \0\0\0AMDGPU\0\0", file, re.DOTALL)
    return [file[note.end() :][: int.from_bytes(note[1], "little")] for note in notes]


def seeds(target):
    objects = [path.read_bytes() for path in OBJECTS.glob("*.hsaco")]
    return {
        "loader": objects,
        "bundle": [path.read_bytes() for path in OBJECTS.glob("*.bundle")],
        "metadata": [document for file in objects for document in metadata_of(file)],
        "topology": [TOPOLOGY.encode()],
    }[target]


@pytest.mark.long
@pytest.mark.fuzz
@pytest.mark.timeout(0)
@pytest.mark.parametrize("target", [path.stem for path in sorted(HERE.glob("src/bin/*.rs"))])
def test_no_finding(target, pytestconfig):
    require("cargo-fuzz")
    work = target_folder() / "fuzz"
    corpus = work / target / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds(target)):
        (corpus / f"seed-{index}").write_bytes(seed)
    # The parsers are safe Rust, and a sanitizer would need a nightly compiler.
    build = ["--dev", "--sanitizer=none", f"--fuzz-dir={HERE}", f"--target-dir={work}"]
    limits = [f"-max_total_time={pytestconfig.option.seconds}", "-timeout=120", "-rss_limit_mb=512"]
    findings = f"-artifact_prefix={work / target}/"
    log = call(
        CARGO_FUZZ / "bin/cargo-fuzz", "run", *build, target, corpus, "--", *limits, findings
    )
    summary = re.search(r"^#\d+\s+DONE +cov: [1-9].*", log, re.MULTILINE)
    assert summary, log[-2000:]
    print(summary[0])
