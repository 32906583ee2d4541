"""The messages between the host and agent.c, over a virtual serial port."""

import enum
import socket
import struct
from collections.abc import Iterator

# The most bytes of a stream in one message.
CHUNK = 1 << 16
_HEADER = struct.Struct("<II")


class Kind(enum.IntEnum):
    # From the agent.
    ALIVE = 0  # Every second.
    STDOUT = 1
    STDERR = 2
    WANT_INPUT = 3  # Allows one INPUT, so that unread input never holds up a SIGNAL.
    LOG = 4  # A record of /dev/kmsg.
    DONE = 5  # The status from `waitpid`. It is a command's last message, and the boot's.
    # From the host.
    RUN = 6
    INPUT = 7
    SIGNAL = 8  # A byte: the signal for the command's process group.
    CLOSE = 9  # A byte: the standard stream to close.


class Channel:
    """Never blocks, since a guest may stop reading or writing at any time."""

    def __init__(self, port: socket.socket) -> None:
        self.port = port
        self._incoming = bytearray()
        self._outgoing = bytearray()
        port.setblocking(False)

    def send(self, kind: Kind, payload: bytes) -> None:
        """Only queues the message, so a signal handler may call it."""
        self._outgoing += _HEADER.pack(kind, len(payload)) + payload

    def flush(self) -> bool:
        """Writes what the port has room for, and returns whether more is waiting."""
        if self._outgoing:
            try:
                del self._outgoing[: self.port.send(self._outgoing)]
            except (BlockingIOError, ConnectionError):
                pass  # A QEMU that has gone is noticed as a process.
        return bool(self._outgoing)

    def receive(self) -> Iterator[tuple[Kind, bytes]]:
        try:
            self._incoming += self.port.recv(4 * CHUNK)
        except (BlockingIOError, ConnectionError):
            pass
        while len(self._incoming) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + length
            if len(self._incoming) < end:
                return
            payload = bytes(self._incoming[_HEADER.size : end])
            del self._incoming[:end]
            yield Kind(kind), payload
