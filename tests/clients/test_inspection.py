"""`hsa inspect` against LLVM's tools, on what real compilers and libraries hold."""

import json
import re
import time

import pytest

from tests.harness.builds import CLIENTS, HIP_6, TARGETS, build, clang_openmp, gcc_openmp
from tests.harness.bundles import ROCSPARSE, extract
from tests.harness.parts import call, require

# Our name for each key of the metadata.
KERNEL_FIELDS = {
    "name": "symbol",
    "wavefront_size": "wave_size",
    "group_segment_fixed_size": "lds_bytes",
    "private_segment_fixed_size": "scratch_bytes",
    "uses_dynamic_stack": "dynamic_stack",
    "vgpr_count": "vgprs",
    "agpr_count": "agprs",
    "sgpr_count": "sgprs",
    "vgpr_spill_count": "vgpr_spills",
    "sgpr_spill_count": "sgpr_spills",
    "max_flat_workgroup_size": "max_group_size",
    "reqd_workgroup_size": "required_group_size",
    "kernarg_segment_size": "argument_bytes",
}
ARGUMENT_FIELDS = {
    "offset": "offset",
    "size": "size_bytes",
    "value_kind": "kind",
    "name": "name",
    "type_name": "type",
}

FAMILIES = "gfx701 gfx803 gfx906 gfx908 gfx90a gfx942 gfx1010 gfx1030 gfx1100 gfx1102 gfx1200"


def inspect(launcher, file, target, status=0):
    done = launcher.call("inspect", file, f"--target={target}", "--json")
    assert done.returncode == status, done.stdout[-500:] + done.stderr
    return json.loads(done.stdout)


def read_notes(objects):
    return call("llvm-readelf-19", "--notes", *objects)


def scalar(text):
    return json.loads(text) if re.fullmatch(r"\d+|true|false|\[\]", text) else text.strip("'")


def parse_notes(text):
    """The kernels of each file. The YAML is regular enough to be read by its indentation."""
    files = []
    for line in text.splitlines():
        if line.startswith("Displaying notes"):
            files.append([])
        elif field := re.fullmatch(r"(  [- ] |      [- ] )\.(\w+): *(.*)", line):
            indent, key, value = field.groups()
            if indent == "  - ":
                files[-1].append({})
            record = files[-1][-1]
            if len(indent) > 4:
                if "-" in indent:
                    record["args"].append({})
                record = record["args"][-1]
            record[key] = scalar(value) if value else []
        elif side := re.fullmatch(r"      - (\d+)", line):
            files[-1][-1][key].append(int(side[1]))
    return files


def expect_fields(theirs, ours, fields, kernel):
    for key, name in fields.items():
        # A key that the compiler leaves out is zero, false or absent in ours.
        assert (theirs.get(key) or None) == (ours.get(name) or None), f"{key} of {kernel}"


def compare(report, notes):
    """Returns the number of kernels, if the two describe them all alike."""
    files = parse_notes(notes)
    for kernels, found in zip(files, report["objects"], strict=True):
        by_symbol = {kernel["symbol"]: kernel for kernel in found["kernels"]}
        assert sorted(by_symbol) == sorted(kernel["name"] for kernel in kernels)
        for theirs in kernels:
            name, arguments = theirs["name"], theirs.get("args", [])
            ours = by_symbol[name]
            expect_fields(theirs, ours, KERNEL_FIELDS, name)
            for pair in zip(arguments, ours["arguments"], strict=True):
                expect_fields(*pair, ARGUMENT_FIELDS, name)
            kinds = [argument["value_kind"] for argument in arguments]
            assert ours["host_calls"] == ("hidden_hostcall_buffer" in kinds), name
    return sum(map(len, files))


@pytest.mark.parametrize("program", ["printf", "scratch", "shared_memory"])
@pytest.mark.parametrize("target", TARGETS)
def test_hip(launcher, program, target, tmp_path):
    executable = build(HIP_6, CLIENTS / f"hip/{program}.hip")
    notes = read_notes(extract(executable, target, tmp_path))
    assert compare(inspect(launcher, executable, target), notes) > 0


@pytest.mark.parametrize("target", TARGETS)
def test_disassembly(launcher, target, tmp_path):
    """Each instruction has LLVM's address and mnemonic, and a wait has its counters too."""

    def find(pattern, listing):
        # We name the encoding even where an instruction has only one.
        return re.findall(pattern, re.sub(r"_e(32|64)\b", "", listing), re.MULTILINE)

    executable = build(HIP_6, CLIENTS / "hip/scratch.hip")
    flags = [f"--target={target}", "--disassemble", f"--extract={tmp_path}"]
    listing = launcher.call("inspect", executable, *flags).stdout
    ours = set(find(r"^ +(\w+):(?: +[0-9a-f]{8})+ +(s_waitcnt .*|\w+)", listing))
    [extracted] = tmp_path.glob("*.hsaco")
    listing = call("llvm-objdump-19", "--disassemble", extracted)
    theirs = find(r"^\t(s_waitcnt .*\)|\w+).*// 0*(\w+):", listing)
    theirs = {(address.lower(), text) for text, address in theirs}
    assert ours and ours <= theirs
    assert {text for _, text in theirs - ours} <= {"s_nop", "s_code_end"}


@pytest.mark.long
def test_rocsparse(launcher, tmp_path):
    """It prints what each tool takes, which means something for a release build."""
    require("clang")
    require("rocsparse")

    def timed(name, work, *arguments):
        seconds = []
        for _ in range(3):
            start = time.monotonic()
            result = work(*arguments)
            seconds.append(time.monotonic() - start)
        print(f"{name}: {min(seconds):.2f} s, the best of {len(seconds)}")
        return result

    objects = timed("extracting", extract, ROCSPARSE, "gfx906", tmp_path)
    notes = timed("llvm-readelf", read_notes, objects)
    done = timed("hsa inspect", launcher.call, "inspect", ROCSPARSE, "--target=gfx906", "--json")
    assert done.returncode == 0, done.stderr
    assert compare(json.loads(done.stdout), notes) == 16_024


@pytest.mark.parametrize(
    "toolchain, target",
    [
        (it, target)
        for target in TARGETS
        for it in (clang_openmp("-O2"), gcc_openmp(14, "-O2", target))
    ],
)
def test_openmp(launcher, toolchain, target):
    executable = build(toolchain, CLIENTS / "openmp/reductions.c")
    report = inspect(launcher, executable, target)
    found = sorted(entry["target"].split(":")[0] for entry in report["targets"])
    assert found == sorted(toolchain.targets)
    assert any("omp" in kernel["symbol"] for kernel in report["objects"][0]["kernels"])
    inspect(launcher, executable, "gfx803", status=3)


def occupancy_source():
    """Kernels that each strain one resource."""
    demands = [(vgpr, 10, 1, 256) for vgpr in (1, 24, 40, 64, 83, 96, 120, 128, 168, 255)]
    demands += [(1, sgpr, 1, 256) for sgpr in (70, 78, 86, 94, 101)]
    sizes = (64, 128, 320, 1024)
    demands += [(1, 10, lds, size) for lds in (1, 5000, 20000, 65536) for size in sizes]
    kernel = """__attribute__((reqd_work_group_size({3}, 1, 1))) kernel void k{0}_{1}_{2}_{3}() {{
        volatile local char tile[{2}];
        tile[__builtin_amdgcn_workitem_id_x()] = 1;
        __asm volatile("" ::: "v{0}", "s{1}");
    }}\n"""
    return "".join(kernel.format(*demand) for demand in demands)


@pytest.mark.parametrize(
    "variant", [*FAMILIES.split(), "gfx1030 -mwavefrontsize64", "gfx1100 -mcumode"]
)
def test_occupancy(launcher, variant, tmp_path):
    require("clang")
    target, *flags = variant.split()
    source, built = tmp_path / "kernels.cl", tmp_path / "kernels.co"
    source.write_text(occupancy_source())
    clang = ["clang-19", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
    remarks = call(*clang, *flags, "-Rpass-analysis=kernel-resource-usage", source, "-o", built)
    kernels = inspect(launcher, built, target)["objects"][0]["kernels"]
    pattern = r"Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)"
    theirs = {name: int(waves) for name, waves in re.findall(pattern, remarks, re.DOTALL)}
    ours = {kernel["symbol"]: kernel["occupancy"]["waves_per_simd"] for kernel in kernels}
    assert ours == theirs
