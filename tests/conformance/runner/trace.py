"""Turns the software GPU's log into lines that do not depend on addresses or ids.

The suite writes lines that start with `suite-` into the same log; see support/trace.h.
"""

import re
from collections.abc import Callable, Iterator

from .memory import Memory

# A scene that yields no line would compare as equal, so it yields this, which fails the case.
EMPTY = "nothing was logged"

Lines = Iterator[tuple[str, str]]
Fields = dict[str, list[int]]

AQL_QUEUE, NUMBERED_SDMA_QUEUE, SIGNAL_EVENT, RECTANGLE = 2, 4, 0, 4
INDIRECT_BUFFER = 0x3F

# Fields that hold an address. True means that the kernel cares about the whole buffer (Q2-Q9).
ADDRESSES = {
    "ring_base_address": True,
    "write_pointer_address": True,
    "read_pointer_address": True,
    "eop_buffer_address": True,
    "ctx_save_restore_address": True,
    "queue_inactive_signal": False,
    "doorbell_signal": False,
    "err_payload_addr": False,
    "tba_addr": False,
    "tma_addr": False,
    "backing_location": False,
}
# Fields whose value is the runtime's or the kernel's choice, and means only "there is one".
PRESENT = {"err_event_id", "r_debug", "base_address", "cu_mask_ptr", "va_addr"}
# What the kernel writes back, and ids that the calls before chose.
OMITTED = {"queue_id", "doorbell_offset", "event_id", "event_slot_index", "event_trigger_data"}

PROCESS_CALLS = {
    "SET_MEMORY_POLICY",
    "SET_XNACK_MODE",
    "RUNTIME_ENABLE",
    "SET_SCRATCH_BACKING_VA",
    "SET_TRAP_HANDLER",
}
QUEUE_CALLS = {"CREATE_QUEUE", "UPDATE_QUEUE", "SET_CU_MASK", "ALLOC_QUEUE_GWS"}

# Where each SDMA packet has the low word of an address.
SDMA_ADDRESSES = {"Copy": (3, 5), "Gcr": (), "Trap": ()}


def numbers(text: str) -> list[int]:
    return [int(word, 16) for word in re.findall(r"[0-9a-f]+", text)]


def list_in(line: str) -> list[int]:
    return numbers(line[line.index("[") :])


def fields_of(line: str) -> Fields:
    pairs = re.findall(r"(\w+): (\[[^]]*\]|[0-9a-f]+)", line)
    return {name: numbers(value) for name, value in pairs}


def hexadecimal(words: list[int]) -> list[str]:
    return [f"{word:x}" for word in words]


class Reader:
    def __init__(self, targets: list[str]) -> None:
        self.memory = Memory()
        self.gfx8 = {f"gpu{gpu}" for gpu, target in enumerate(targets) if target.startswith("gfx8")}
        # What each gfx8 chip's scratch counts from (S6).
        self.scratch_bases: dict[str, int] = {}
        self.event_names: dict[int, str] = {}
        # The array that the next call points to.
        self.array: list[int] = []
        self.attributes: list[tuple[int, int]] = []
        self.operations: list[str] = []

    def follow(self, kind: str, line: str) -> None:
        """Keeps track of memory and names, whether or not the line is compared."""
        memory, words = self.memory, line.split()
        if kind == "devices":
            self.array = list_in(line)
        elif kind == "attributes":
            pairs = re.findall(r"kind: (\w+), value: (\w+)", line)
            self.attributes = [(int(name, 16), int(value, 16)) for name, value in pairs]
        elif kind == "suite-name":
            start, size = int(words[2], 16), int(words[3], 16)
            memory.names[words[1]] = range(start, start + size)
        elif kind == "suite-signal":
            start, mailbox, event = numbers(" ".join(words[2:]))
            memory.names[words[1]] = range(start, start + 64)
            memory.names[f"{words[1]}-mailbox"] = range(mailbox, mailbox + 8)
            self.event_names[event] = f"{words[1]}-event"
        elif line.endswith("= ok"):
            call = {name: values[0] for name, values in fields_of(line).items()}
            if kind == "ACQUIRE_VM":
                memory.add_gpu(call["gpu_id"])
            elif kind == "ALLOC_MEMORY_OF_GPU":
                names = ("handle", "va_addr", "size", "gpu_id", "flags")
                memory.allocate(*(call[name] for name in names))
            elif kind == "FREE_MEMORY_OF_GPU":
                del memory.buffers[call["handle"]]
            elif kind == "MAP_MEMORY_TO_GPU":
                memory.buffers[call["handle"]].users |= {memory.gpus[gpu] for gpu in self.array}
            elif kind == "UNMAP_MEMORY_FROM_GPU":
                memory.buffers[call["handle"]].users -= {memory.gpus[gpu] for gpu in self.array}
            elif kind == "SET_SCRATCH_BACKING_VA" and memory.gpus[call["gpu_id"]] in self.gfx8:
                self.scratch_bases[memory.gpus[call["gpu_id"]]] = call["va_addr"] << 16
            elif kind == "SVM" and call["op"] == 0:
                memory.set_svm(call["start_addr"], call["size"], self.attributes)

    def struct(self, kind: str, line: str) -> Lines:
        fields = fields_of(line)
        if gpu := fields.pop("gpu_id", None):
            kind = f"{kind} {self.memory.gpus[gpu[0]]}"
        if kind == "scratch":
            owner = line.split()[1].replace("=", "")
            fields["backing_location"][0] += self.scratch_bases.get(owner, 0)
        if line.startswith("ioctl"):
            yield kind, line.rsplit(maxsplit=1)[1]
        for name, values in fields.items():
            key = f"{kind} {name}"
            if name in ADDRESSES:
                yield from self.memory.describe(key, values[0], ADDRESSES[name])
            elif name in PRESENT:
                yield key, "set" if values[0] else "0"
            elif name == "descriptor":
                # The first 48 bits are the scratch's address (S5).
                offset = (values[0] | (values[1] & 0xFFFF) << 32) - fields["backing_location"][0]
                yield f"{key} base", f"backing_location+{offset:x}"
                yield f"{key} stride and swizzle", f"{values[1] >> 16:x}"
                yield f"{key} size", f"{values[2]:x}"
                yield f"{key} format", f"{values[3]:x}"
            elif name not in OMITTED:
                yield key, " ".join(hexadecimal(values))

    def packet(self, words: list[int], addresses: tuple[int, ...]) -> list[str]:
        shown = hexadecimal(words)
        for low in reversed(addresses):
            shown[low : low + 2] = [self.memory.name(words[low] | words[low + 1] << 32)]
        return shown

    def process(self, kind: str, line: str) -> Lines:
        if kind in PROCESS_CALLS:
            yield from self.struct(kind, line)
        elif kind == "CREATE_EVENT" and (event := fields_of(line))["event_type"] != [SIGNAL_EVENT]:
            yield f"{kind} type {event['event_type'][0]} auto_reset", str(event["auto_reset"][0])

    def handshake(self, kind: str, line: str) -> Lines:
        if kind == "RUNTIME_ENABLE":
            yield from self.struct(kind, line)

    def wave(self, kind: str, line: str) -> Lines:
        """What a debugger reads from a wave that the trap handler has stopped (L6)."""
        if kind != "wave-registers":
            return
        fields = fields_of(line)
        (pc,), (resumes,), ttmp = fields.pop("pc"), fields.pop("next"), fields.pop("ttmp")
        near = {pc: "pc", pc + 4: "pc+4"}
        yield "goes on at", near.get(resumes, "a parking place")
        kept = dict(zip(range(4, 12), hexadecimal(ttmp[4:12])))
        if resumes not in near:
            for low in 7, 10:
                if saved := near.get(ttmp[low] | (ttmp[11] >> 7 & 0xFFFF) << 32):
                    kept |= {low: saved, 11: f"{ttmp[11] & ~(0xFFFF << 7):x} and the high half"}
        else:
            # It is any handler's to use.
            del kept[7]
        yield from ((f"ttmp{number}", value) for number, value in kept.items())
        yield from ((name, f"{value:x}") for name, (value,) in fields.items())

    def queue(self, kind: str, line: str) -> Lines:
        if kind in QUEUE_CALLS or kind in ("amd-queue", "save-area"):
            yield from self.struct(kind, line)
        elif kind == "cu-mask":
            yield kind, " ".join(hexadecimal(list_in(line)))

    def sdma_queue(self, kind: str, line: str) -> Lines:
        if kind == "CREATE_QUEUE" and fields_of(line)["queue_type"] != [AQL_QUEUE]:
            yield from self.struct(kind, line)

    def engines(self, kind: str, line: str) -> Lines:
        if kind == "CREATE_QUEUE" and (fields := fields_of(line))["queue_type"] != [AQL_QUEUE]:
            [queue_type], [engine] = fields["queue_type"], fields["sdma_engine_id"]
            place = (
                f"engine {engine}" if queue_type == NUMBERED_SDMA_QUEUE else f"type {queue_type}"
            )
            yield f"new queue on {self.memory.gpus[fields['gpu_id'][0]]}", place
        elif kind == "sdma" and line.split()[3] == "Copy":
            yield "copied by", line.split()[1]

    def scratch(self, kind: str, line: str) -> Lines:
        if kind == "scratch":
            yield from self.struct(kind, line)
        elif kind in ("scratch-request", "scratch-return"):
            yield kind, line.partition("value=")[2] or "yes"

    def pm4(self, kind: str, line: str) -> Lines:
        if kind == "pm4":
            words = list_in(line)
            is_jump = words[0] >> 8 & 0xFF == INDIRECT_BUFFER
            yield kind, " ".join(self.packet(words, (1,) if is_jump else ()))
            if is_jump:
                yield from self.memory.describe("commands", words[1] | words[2] << 32)
        elif kind == "aql" and "{" not in line and list_in(line)[0] >> 30 == 3:
            # On gfx8 the slot is PM4 itself. All but its last command have lines of their own (A5).
            yield "end of the slot", " ".join(hexadecimal(list_in(line)[-7:]))
        elif kind == "aql" and "{" not in line:
            # A vendor packet: its header, the jump to the commands, and the signal (A5).
            words = list_in(line)
            yield "vendor packet header", f"{words[0]:x}"
            yield "vendor packet", " ".join(self.packet(words, (2, 14))[1:])
            yield from self.memory.describe("commands", words[2] | words[3] << 32)

    def sdma(self, kind: str, line: str) -> Lines:
        if kind != "sdma":
            return
        operation, words = line.split()[3], list_in(line)
        addresses = SDMA_ADDRESSES.get(operation, (1,))
        if words[0] & 0xFFFF == 1 | RECTANGLE << 8:
            addresses = (1, 6)
        elif operation == "Poll" and not words[0] >> 31:
            operation, addresses = "HdpFlush", ()
        shown = self.packet(words, addresses)
        if operation == "Trap" or "-mailbox" in shown[1]:
            shown[-1] = self.event_names.get(words[-1], shown[-1])
        self.operations.append(operation)
        yield f"sdma {operation}", " ".join(shown)


def coherent_aperture(log: str) -> range | None:
    """A runtime may declare it long after the first allocation, but it has only one (V4)."""
    for policy in map(fields_of, re.findall(r"ioctl SET_MEMORY_POLICY .* = ok", log)):
        [start], [size] = policy["alternate_aperture_base"], policy["alternate_aperture_size"]
        if size:
            return range(start, start + size)
    return None


def read_trace(log: str, targets: list[str]) -> Lines:
    reader = Reader(targets)
    reader.memory.coherent_aperture = coherent_aperture(log) if reader.gfx8 else None
    topic: Callable[[str, str], Lines] | None = None
    title, has_compared = "", False
    for line in log.splitlines():
        words = line.split()
        kind = words[1] if words[0] == "ioctl" else words[0]
        reader.follow(kind, line)
        if kind in ("suite-trace", "suite-end"):
            if topic == reader.sdma:
                yield f"{title}: sdma order", " ".join(reader.operations) or "none"
            elif topic and not has_compared:
                yield title, EMPTY
            reader.operations.clear()
            topic = getattr(reader, words[1].replace("-", "_")) if words[1:] else None
            title, has_compared = " ".join(words[2:]), False
        elif kind == "suite-memory":
            yield from reader.memory.describe(" ".join(words[2:]) + ":", int(words[1], 16))
        elif topic:
            for key, value in topic(kind, line):
                has_compared = True
                yield f"{title}: {key}", value
