"""Listens to a CAN bus through python-can, without letting it quote a frame."""

import logging
import re
import select
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import can
from can.interfaces.slcan import slcanBus

from reeds_ros.drivers.driver import LinkError
from reeds_ros.sensors.nmea0183 import Lines

BITRATE = 250_000

# "seeedbus" is the logger of one of python-can's interfaces.
_LIBRARIES = ("can", "nmea2000", "seeedbus")
_SLCAN_FRAME = re.compile(rb"(?:[Tx][01][0-9A-F]{7}|t[0-7][0-9A-F]{2})([0-8])([0-9A-F]*)", re.I)
_SLCAN_STAMP_DIGITS = 4


def silence_libraries() -> None:
    """Their loggers quote frames, which may be AIS. This holds whatever the levels are set to."""
    for name in _LIBRARIES:
        logger = logging.getLogger(name)
        logger.propagate = False  # for the loggers that are made later
        logger.handlers = [logging.NullHandler()]
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_nothing)


def _nothing(_: logging.LogRecord) -> bool:
    return False


class _Slcan(slcanBus):
    """python-can's own reader takes a byte at a time, and never gets over one that is not UTF-8.

    It also accepts a line of any length, such as two that lost bytes have spliced.
    """

    def __init__(self, channel: str, damaged: Callable[[], None], **options: Any) -> None:  # noqa: ANN401
        self._damaged = damaged
        self._lines = Lines(64)
        self._unread = deque[bytes]()
        super().__init__(
            channel, **{"sleep_after_open": 0, **options, "listen_only": True, "timeout": 0}
        )

    def _read(self, timeout: float | None) -> str | None:
        if not self._unread and select.select([self.serialPortOrig], [], [], timeout)[0]:
            # A bell is the adapter's whole answer to a command that it does not know.
            self._unread += self._lines.feed(self.serialPortOrig.read(4096).replace(b"\a", b"\r"))
        while self._unread:
            frame = _SLCAN_FRAME.fullmatch(line := self._unread.popleft())
            if frame and len(frame[2]) - 2 * int(frame[1]) in (0, _SLCAN_STAMP_DIGITS):
                return line.decode()
            self._damaged()
        return None


class CanBus:
    """An open bus. Raises LinkError. `damaged` is called for input that is no frame."""

    def __init__(
        self,
        interface: str,
        channel: str,
        options: Mapping[str, object],
        damaged: Callable[[], None],
    ) -> None:
        self._damaged = damaged
        self._bus: can.BusABC
        arguments: dict[str, Any] = {"bitrate": BITRATE, **options}
        try:
            if interface == "slcan":
                self._bus = _Slcan(channel, damaged, **arguments)
            else:
                self._bus = can.Bus(channel, interface, ignore_config=True, **arguments)
        except Exception as error:  # each interface fails in its own ways
            raise LinkError(f"cannot open {interface} {channel}: {error}") from error
        finally:
            silence_libraries()

    def read(self, timeout_s: float) -> can.Message | None:
        try:
            return self._bus.recv(timeout_s)
        except (ValueError, IndexError):
            self._damaged()
            return None
        except (can.CanError, OSError) as error:
            kind = type(error).__name__
        # Raised out here, so that the library's text is not even chained to it.
        raise LinkError(f"the CAN interface failed ({kind})")

    def close(self) -> None:
        with suppress(can.CanError, OSError):  # an unplugged adapter cannot be told to stop
            self._bus.shutdown()
        if isinstance(self._bus, _Slcan):
            self._bus.serialPortOrig.close()
