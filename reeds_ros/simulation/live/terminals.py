"""Serial ports, as pseudo-terminals behind a link."""

import errno
import fcntl
import os
import re
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reeds_ros.simulation.instruments.engine import EXTENDED, FRAME
from reeds_ros.simulation.instruments.instrument import Sent
from reeds_ros.simulation.live.ports import READ_BYTES, Outlet, Port

_MAX_COMMAND = 40


class SerialPort(Port):
    """What is sent while nobody has it open is lost, as on a wire."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._outlet: Outlet | None = None

    def _open(self) -> None:
        self._master, slave = os.openpty()
        self._closing.callback(os.close, self._master)
        try:
            tty.setraw(slave)
            target = os.ttyname(slave)
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self._closing.enter_context(_link(self._path, target))

    def has_reader(self) -> bool:
        return self._outlet is not None

    def send(self, sent: Sent) -> bool:
        try:
            return self._outlet is not None and self._outlet.write(sent.data)
        except OSError:
            return False

    def descriptors(self) -> list[int]:
        # While the other end is closed, this one is always ready, with an error.
        return [self._master] if self._outlet else []

    def receive(self) -> list[bytes]:
        reads = []
        try:
            with suppress(BlockingIOError):
                reads.append(os.read(self._master, READ_BYTES))
            self._outlet = self._outlet or Outlet(self._master)
        except OSError:
            self._outlet = None
        return reads


class SlcanPort(SerialPort):
    """A serial CAN adapter, which passes frames on between the commands to open and to close."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._is_open = False
        self._typed = b""

    def send(self, sent: Sent) -> bool:
        identifier, length, data = FRAME.unpack(sent.data)
        line = f"T{identifier & ~EXTENDED:08X}{length}{data[:length].hex().upper()}\r"
        return self._is_open and super().send(sent._replace(data=line.encode()))

    def receive(self) -> list[bytes]:
        *commands, rest = (self._typed + b"".join(super().receive())).split(b"\r")
        self._typed = rest[-_MAX_COMMAND:]
        for command in commands:
            if command in (b"O", b"L", b"C"):
                self._is_open = command != b"C"
            super().send(Sent(0, b"\r" if re.fullmatch(rb"|[OLC]|S[0-8]", command) else b"\a"))
        return []


@contextmanager
def _link(path: Path, target: str) -> Iterator[None]:
    """A locked note beside the link tells a later simulator whether the link is stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    note_path = path.with_name(f".{path.name}.reeds-simulate")
    flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    with os.fdopen(os.open(note_path, flags, 0o644), "r+b", buffering=0) as note:
        try:
            fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EBUSY, "another simulator is playing there") from None
        try:
            _remove_link(path, os.fsdecode(note.read(READ_BYTES)))
            if os.path.lexists(path):
                raise OSError(errno.EEXIST, "it already exists, and is never replaced")
            note.truncate(0)
            os.pwrite(note.fileno(), os.fsencode(target), 0)
            path.symlink_to(target)
            try:
                yield
            finally:
                _remove_link(path, target)
        finally:
            note_path.unlink(missing_ok=True)


def _remove_link(path: Path, target: str) -> None:
    if path.is_symlink() and str(path.readlink()) == target:
        path.unlink()
