"""Checks `hsa inspect` against LLVM's tools, on what real compilers and libraries hold."""

import json
import mmap
import re
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .builds import CLIENTS, HIP_6, Toolchain, build, clang_openmp, gcc_openmp
from .jobs import Job, Selection, single
from .launch import DEBIAN_13_LIBRARIES, OURS, Failure, Launcher
from .parts import call, require

ROCSPARSE = DEBIAN_13_LIBRARIES / "librocsparse.so.0"
ROCSPARSE_KERNELS = 16_024
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"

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

Record = dict[str, Any]


def inspect_arguments(file: Path, target: str) -> list[str | Path]:
    return ["inspect", file, f"--target={target}", "--json"]


def inspect(launcher: Launcher, file: Path, target: str, status: int = 0) -> Record:
    done = launcher.call(*inspect_arguments(file, target))
    if done.returncode != status:
        raise Failure(f"ended with status {done.returncode}\n{done.stdout[-500:]}{done.stderr}")
    report: Record = json.loads(done.stdout)
    return report


def extract(file: Path, target: str, folder: Path) -> list[Path]:
    """Writes out the target's entry of each plain bundle in a file, without using our code."""
    paths: list[Path] = []
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        end = 0
        while (start := data.find(BUNDLE_MAGIC, end)) >= 0:
            (count,) = struct.unpack_from("<Q", data, start + len(BUNDLE_MAGIC))
            at = end = start + len(BUNDLE_MAGIC) + 8
            for _ in range(count):
                offset, size, length = struct.unpack_from("<3Q", data, at)
                at += 24 + length
                end = max(end, start + offset + size)
                if re.search(rf"--{target}(:|$)", data[at - length : at].decode()):
                    paths.append(folder / f"{len(paths)}.co")
                    paths[-1].write_bytes(data[start + offset : start + offset + size])
    return paths


def readelf_command(objects: list[Path]) -> list[str | Path]:
    return ["llvm-readelf-19", "--notes", *objects]


def scalar(text: str) -> Any:
    return json.loads(text) if re.fullmatch(r"\d+|true|false|\[\]", text) else text.strip("'")


def parse_notes(text: str) -> list[list[Record]]:
    """The kernels of each file. The YAML is regular enough to be read by its indentation."""
    files: list[list[Record]] = []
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


def differences(theirs: Record, ours: Record, fields: dict[str, str]) -> Iterator[str]:
    for key, name in fields.items():
        # A key that the compiler leaves out is zero, false or absent in ours.
        if (theirs.get(key) or None) != (ours.get(name) or None):
            yield f"{key} is {theirs.get(key)}, and our {name} is {ours.get(name)}"


def compare(report: Record, notes: str) -> int:
    """Returns the number of kernels, if the two describe them all alike."""
    files = parse_notes(notes)
    if len(files) != len(report["objects"]):
        raise Failure(f"{len(files)} code objects, and we list {len(report['objects'])}")
    for kernels, found in zip(files, report["objects"]):
        by_symbol = {kernel["symbol"]: kernel for kernel in found["kernels"]}
        if sorted(by_symbol) != sorted(kernel["name"] for kernel in kernels):
            raise Failure(f"the kernels of the object at {found['offset']:#x} differ")
        for theirs in kernels:
            ours, arguments = by_symbol[theirs["name"]], theirs.get("args", [])
            wrong = list(differences(theirs, ours, KERNEL_FIELDS))
            if len(arguments) != len(ours["arguments"]):
                wrong.append("the number of arguments differs")
            for pair in zip(arguments, ours["arguments"]):
                wrong += differences(*pair, ARGUMENT_FIELDS)
            kinds = [argument["value_kind"] for argument in arguments]
            if ours["host_calls"] != ("hidden_hostcall_buffer" in kinds):
                wrong.append("the use of host calls differs")
            if wrong:
                raise Failure("\n".join([theirs["name"], *wrong]))
    return sum(map(len, files))


def check_hip(launcher: Launcher, program: str, target: str) -> None:
    executable = build(HIP_6, CLIENTS / f"hip/{program}.hip")
    with tempfile.TemporaryDirectory() as folder:
        notes = call(*readelf_command(extract(executable, target, Path(folder))))
    if compare(inspect(launcher, executable, target), notes) == 0:
        raise Failure("neither tool found a kernel")


def check_openmp(launcher: Launcher, toolchain: Toolchain, target: str) -> None:
    executable = build(toolchain, CLIENTS / "openmp/reductions.c")
    report = inspect(launcher, executable, target)
    found = sorted(entry["target"].split(":")[0] for entry in report["targets"])
    if found != sorted(toolchain.targets):
        raise Failure(f"the targets are {found}")
    names = [kernel["symbol"] for kernel in report["objects"][0]["kernels"]]
    if not any("omp" in name for name in names):
        raise Failure(f"the kernels are {names}")
    inspect(launcher, executable, "gfx803", status=3)


def occupancy_source() -> str:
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


def check_occupancy(launcher: Launcher, target: str, flags: list[str]) -> None:
    require("clang")
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "kernels.cl"), Path(folder, "kernels.co")
        source.write_text(occupancy_source())
        clang = ["clang-19", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
        remarks = call(*clang, *flags, "-Rpass-analysis=kernel-resource-usage", source, "-o", built)
        kernels = inspect(launcher, built, target)["objects"][0]["kernels"]
    pattern = r"Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)"
    theirs = {name: int(waves) for name, waves in re.findall(pattern, remarks, re.DOTALL)}
    ours = {kernel["symbol"]: kernel["occupancy"]["waves_per_simd"] for kernel in kernels}
    if theirs != ours:
        wrong = [name for name in theirs | ours if theirs.get(name) != ours.get(name)]
        lines = [f"{name}: clang {theirs.get(name)}, ours {ours.get(name)}" for name in wrong]
        raise Failure("\n".join(lines))


def jobs(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    launcher = selection.launcher
    for target in selection.targets:
        for program in ("printf", "scratch", "shared_memory"):
            run = partial(check_hip, launcher, program, target)
            yield from single(selection, f"inspect/{program}", OURS, target, run)
        for toolchain in (clang_openmp("-O2"), gcc_openmp(14, "-O2", target)):
            run = partial(check_openmp, launcher, toolchain, target)
            yield from single(selection, f"inspect/{toolchain.name}", OURS, target, run)
    families = "gfx701 gfx803 gfx906 gfx908 gfx90a gfx942 gfx1010 gfx1030 gfx1100 gfx1102 gfx1200"
    for variant in [*families.split(), "gfx1030 -mwavefrontsize64", "gfx1100 -mcumode"]:
        target, *flags = variant.split()
        run = partial(check_occupancy, launcher, target, flags)
        yield from single(selection, "inspect/occupancy", OURS, variant, run)
