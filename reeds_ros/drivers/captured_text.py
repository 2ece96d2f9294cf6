"""Runs NMEA 0183 and NMEA 2000 captures through the decoders of the live drivers."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.gnss_sentences import GnssSentences
from reeds_ros.drivers.links import LinkSettings
from reeds_ros.drivers.log_clock import stamped
from reeds_ros.drivers.nmea2000 import Nmea2000, Nmea2000Settings
from reeds_ros.drivers.sentence_driver import SentenceDriver
from reeds_ros.drivers.sink import Sink
from reeds_ros.drivers.vessels import AisSentences
from reeds_ros.drivers.weather_sentences import WeatherSentences
from reeds_ros.sensors.can_frames import Packet, unpack_frame
from reeds_ros.sensors.nmea0183 import NOT_A_SENTENCE, Lines, Sentence, end_datagram
from reeds_ros.sensors.nmea_shapes import names_no_ship
from reeds_ros.sensors.text_logs import Entry, Told, is_comment, nmea0183_entry, nmea2000_entry

# Each with the time of its arrival, or None if it is any piece of a log.
Reads = Iterable[tuple[int | None, bytes]]


def nmea0183_capture(
    reads: Reads, name: str, sink: BagSink, context: Context, *, start_ns: int | None = None
) -> None:
    """Takes any mix of AIS, weather and GNSS sentences.

    Raises UsageError if the log tells no date and there is no `start_ns`.
    """
    driver = _AnySentences(name, sink, context)
    sink.declare(driver.outputs)
    for stamp_ns, entry in stamped(_entries(reads, nmea0183_entry), sink, start_ns):
        if stamp_ns is not None and isinstance(entry.content, bytes):
            driver.take_line(entry.content, stamp_ns)
        else:
            sink.reject(NOT_A_SENTENCE)
    driver.disconnect()


def nmea2000_capture(
    reads: Reads, name: str, sink: BagSink, context: Context, *, start_ns: int | None = None
) -> None:
    """Takes candump, canboat or Actisense text, or SocketCAN frames with times. AIS is decoded.

    Raises UsageError if the log tells no date and there is no `start_ns`.
    """
    driver = Nmea2000(name, Nmea2000Settings(channel="capture", ais=True), sink, context)
    sink.declare(driver.outputs)
    entries = _entries(reads, nmea2000_entry, _frame_entry)
    for stamp_ns, entry in stamped(entries, sink, start_ns):
        if isinstance(entry.content, str):
            sink.reject(entry.content)
        elif stamp_ns is not None and isinstance(entry.content, Packet):
            driver.take(entry.content, stamp_ns)
    driver.disconnect()


def _entries(
    reads: Reads,
    from_line: Callable[[bytes], Entry],
    from_frame: Callable[[bytes], Entry] | None = None,
) -> Iterator[Entry]:
    lines = Lines()
    arrival_ns = None

    def parsed(complete: list[bytes]) -> Iterator[Entry]:
        for line in (each.removeprefix(BOM_UTF8) for each in complete):
            if line.strip() and not is_comment(line):
                entry = from_line(line)
                yield entry if arrival_ns is None else Entry(entry.content, {Told.UTC: arrival_ns})

    for arrival_ns, data in reads:
        if arrival_ns is None:
            yield from parsed(lines.feed(data))
        elif from_frame and 0 in data[:8]:  # a frame has padding there, and text has no zeros
            yield Entry(from_frame(data).content, {Told.UTC: arrival_ns})
        else:
            yield from parsed(lines.feed(end_datagram(data)))
    yield from parsed(lines.finish())


def _frame_entry(data: bytes) -> Entry:
    try:
        return Entry(unpack_frame(data))
    except ValueError as error:
        return Entry(str(error))


class _AnySentences(SentenceDriver[LinkSettings]):
    def __init__(self, name: str, sink: Sink, context: Context) -> None:
        super().__init__(name, LinkSettings.model_construct(), sink, context)
        self._ais = AisSentences(self)
        self._weather = WeatherSentences(self)
        self._gnss = GnssSentences(self)

    def take(self, sentence: Sentence, arrival_ns: int) -> None:
        if self._ais.take(sentence, arrival_ns):
            return
        # GNSS sentences go on to be stored raw, unless they have been counted as malformed.
        if not self._gnss.take(sentence, arrival_ns) or names_no_ship(sentence):
            self._weather.take(sentence, arrival_ns)

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        self._ais.damaged(line, cause, arrival_ns)
        self._weather.damaged(line, cause, arrival_ns)

    def disconnect(self) -> None:
        self._ais.fragments.finish()
        self._gnss.finish()
