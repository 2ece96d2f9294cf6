"""Devices that send nothing but NMEA 0183."""

from collections.abc import Iterator

from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.links import LinkDriver, Linked
from reeds_ros.drivers.sink import Sink
from reeds_ros.sensors.nmea0183 import Lines, Sentence, end_datagram, parse_line


class SentenceDriver(LinkDriver[Linked]):
    """A subclass gives `take` and `damaged`."""

    def __init__(self, name: str, settings: Linked, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self.good_lines = 0
        self._bad_lines = 0
        self._lines = Lines()
        self._arrival_ns = 0

    def take(self, sentence: Sentence, arrival_ns: int) -> None:
        raise NotImplementedError

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        """Records the gaps for a line that has been counted as rejected."""
        raise NotImplementedError

    def feed(self, data: bytes, arrival_ns: int) -> None:
        self._arrival_ns = arrival_ns
        for line in self._lines.feed(end_datagram(data) if self.settings.udp else data):
            self.take_line(line, arrival_ns)

    def take_line(self, line: bytes, arrival_ns: int) -> None:
        try:
            sentence = parse_line(line)
        except ValueError as error:
            self._bad_lines += 1
            self.sink.reject(str(error))
            self.damaged(line, str(error), arrival_ns)
        else:
            self.good_lines += 1
            self.take(sentence, arrival_ns)

    def end_line(self) -> None:
        """What comes next is no part of the line so far."""
        self.feed(b"\n", self._arrival_ns)

    def disconnect(self) -> None:
        self.end_line()
        super().disconnect()

    def checks(self) -> Iterator[Check]:
        # The first line is usually cut, as the device was already talking.
        if lines := self.good_lines + self._bad_lines:
            yield Check(
                "sentences",
                f"{self.good_lines} of {lines} lines are whole",
                "check the baud rate and the wiring" if self._bad_lines > 1 + lines / 10 else None,
            )
