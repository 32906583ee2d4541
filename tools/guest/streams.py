"""The host's side of a command's standard streams."""

import os
import select

from .channel import CHUNK, Channel, Kind
from .host import GuestError


class Input:
    """Sends bytes, or what comes from a descriptor, as fast as the command reads."""

    def __init__(self, channel: Channel, source: bytes | int) -> None:
        self._channel = channel
        self._source = source if isinstance(source, int) else memoryview(source)
        # The descriptor, while the agent has room for more of it.
        self.awaited: list[int] = []

    def wanted(self) -> None:
        if isinstance(self._source, int):
            self.awaited = [self._source]
        else:
            self._send(bytes(self._source[:CHUNK]))
            self._source = self._source[CHUNK:]

    def readable(self) -> None:
        try:
            self._send(os.read(self.awaited.pop(), CHUNK))
        except OSError:
            # It is not open for reading, as under `nohup`.
            self._send(b"")

    def _send(self, data: bytes) -> None:
        if data:
            self._channel.send(Kind.INPUT, data)
        else:
            self._channel.send(Kind.CLOSE, b"\0")


def deliver(channel: Channel, stream: int, data: bytes, target: bytearray | int) -> None:
    """Passes on what the command wrote to its descriptor `stream`."""
    if isinstance(target, bytearray):
        target += data
        return
    try:
        while data:
            # Whoever shares the descriptor may have made it non-blocking.
            select.select([], [target], [])
            data = data[os.write(target, data) :]
    except BrokenPipeError:
        channel.send(Kind.CLOSE, bytes([stream]))
    except OSError as error:
        raise GuestError(f"cannot write the command's output: {error.strerror}") from None
