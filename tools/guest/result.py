"""What a command did in the guest."""

from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class LogLine:
    # As in syslog: 3 is an error, 4 a warning, 6 information and 7 for debugging.
    level: int
    text: str

    @classmethod
    def parse(cls, record: bytes) -> Self:
        """Reads a record of /dev/kmsg, which is "priority,...;text" and then lines about a device."""
        fields, _, text = record.decode().partition(";")
        return cls(int(fields.partition(",")[0]) & 7, text.partition("\n")[0])

    def __str__(self) -> str:
        return f"<{self.level}> {self.text}"


@dataclass
class Result:
    # Negative for a signal, as in `subprocess`.
    status: int = 0
    timed_out: bool = False
    # Empty for a stream that went to a descriptor.
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    # These three cover the time since the command before it ended.
    kernel_log: list[LogLine] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    objections: list[str] = field(default_factory=list)
