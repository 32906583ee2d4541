"""Follows the driver calls in a log, to say what kind of memory lies at an address."""

from collections.abc import Iterator
from dataclasses import dataclass, field

KINDS = {0: "VRAM", 1: "GTT", 2: "USERPTR", 3: "DOORBELL", 4: "MMIO_REMAP"}
FLAGS = {
    31: "WRITABLE",
    30: "EXECUTABLE",
    29: "PUBLIC",
    28: "NO_SUBSTITUTE",
    27: "AQL_QUEUE_MEM",
    26: "COHERENT",
    25: "UNCACHED",
    24: "EXT_COHERENT",
    23: "CONTIGUOUS",
}

# The kinds of SVM attribute, and its flags (kfd_ioctl.h).
ACCESS, ACCESS_IN_PLACE, NO_ACCESS, SET_FLAGS, CLEAR_FLAGS = 2, 3, 4, 5, 6
HOST_ACCESS, COHERENT, READ_ONLY, EXECUTE, ALWAYS_MAPPED, EXT_COHERENT = 1, 2, 8, 16, 64, 128


@dataclass
class Range:
    start: int
    size: int
    kind: str
    flags: set[str]
    owner: str = "none"
    users: set[str] = field(default_factory=set)
    svm_flags: int = HOST_ACCESS | COHERENT

    def __contains__(self, address: int) -> bool:
        return 0 <= address - self.start < self.size


class Memory:
    def __init__(self) -> None:
        self.gpus: dict[int, str] = {}
        self.buffers: dict[int, Range] = {}
        self.svm: dict[tuple[int, int], Range] = {}
        self.names: dict[str, range] = {}
        # Where a gfx8 chip keeps memory out of its cache, whatever the flags (V4).
        self.coherent_aperture: range | None = None

    def add_gpu(self, gpu_id: int) -> None:
        self.gpus.setdefault(gpu_id, f"gpu{len(self.gpus)}")

    def allocate(self, handle: int, start: int, size: int, gpu_id: int, bits: int) -> None:
        [kind] = (name for bit, name in KINDS.items() if bits >> bit & 1)
        flags = {FLAGS.get(bit, f"bit {bit}") for bit in range(len(KINDS), 32) if bits >> bit & 1}
        self.buffers[handle] = Range(start, size, kind, flags, self.gpus[gpu_id])

    def set_svm(self, start: int, size: int, attributes: list[tuple[int, int]]) -> None:
        svm = self.svm.pop((start, size), None) or Range(start, size, "SVM", set())
        self.svm[start, size] = svm
        for kind, value in attributes:
            if kind in (ACCESS, ACCESS_IN_PLACE):
                svm.users.add(self.gpus[value])
            elif kind == NO_ACCESS:
                svm.users.discard(self.gpus[value])
            elif kind == SET_FLAGS:
                svm.svm_flags |= value
            elif kind == CLEAR_FLAGS:
                svm.svm_flags &= ~value
        meanings = {
            "WRITABLE": ~svm.svm_flags & READ_ONLY,
            "EXECUTABLE": svm.svm_flags & EXECUTE,
            "COHERENT": svm.svm_flags & COHERENT,
            "EXT_COHERENT": svm.svm_flags & EXT_COHERENT,
            "ALWAYS_MAPPED": svm.svm_flags & ALWAYS_MAPPED,
        }
        svm.flags = {name for name, is_set in meanings.items() if is_set}

    def find(self, address: int) -> Range | None:
        # The log does not show an SVM range's end, so newer things come first.
        ranges = [*self.buffers.values(), *reversed(self.svm.values())]
        return next((each for each in ranges if address in each), None)

    def name(self, address: int) -> str:
        """An address in a packet."""
        for name, named in self.names.items():
            if address in named:
                return f"{name}+{address - named.start:x}"
        if found := self.find(address):
            return "vram" if found.kind == "VRAM" else "system"
        return f"{address:x}"

    def describe(self, key: str, address: int, whole: bool = False) -> Iterator[tuple[str, str]]:
        """One line for each fact, so that a listed difference covers no other."""
        found = self.find(address)
        yield f"{key} kind", found.kind if found else "unmapped" if address else "none"
        if not found:
            return
        for flag in sorted(found.flags):
            yield f"{key} flag {flag}", "set"
        if self.coherent_aperture is not None:
            yield f"{key} aperture", "coherent" if address in self.coherent_aperture else "cached"
        yield f"{key} mapped on", " ".join(sorted(found.users))
        if whole:
            yield f"{key} owner", found.owner
            yield f"{key} extent", f"{address - found.start:x} in {found.size:x}"
