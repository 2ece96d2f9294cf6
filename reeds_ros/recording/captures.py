"""Makes a run of a capture, through the drivers that record the live devices."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.captured_text import Reads, nmea0183_capture, nmea2000_capture
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.kvh import kvh_capture
from reeds_ros.drivers.kvh_settings import FACTORY, Units
from reeds_ros.drivers.rig import Name
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.run_writer import create_run
from reeds_ros.recording import capture_survey as kinds
from reeds_ros.recording.capture_files import CaptureFile
from reeds_ros.recording.capture_survey import Survey
from reeds_ros.recording.capture_traffic import Source, Traffic

# ROS reads zero as no time.
_UNDATED_START_NS = 1_000_000_000 * 10**9
_DEFAULT_NAMES = {
    "velodyne": "lidar",
    "halo": "radar",
    "nmea0183": "nmea0183",
    "nmea2000": "nmea2000",
    "kvh": "imu",
}
# The role of a device's main stream, and that stream.
_ROLES = {"velodyne": ("lidar", "packets"), "halo": ("radar", "spokes"), "kvh": ("imu", "data_raw")}
_STREAM_KINDS = {
    "nmea0183": (kinds.NMEA0183,),
    "nmea2000": (kinds.CAN_FRAMES, kinds.NMEA2000),
    "kvh": (kinds.KVH,),
}

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Request:
    """`port` and `sender` choose among a capture's sources. `rate_hz` and `units` are a KVH's."""

    device: str
    name: str | None = None
    port: int | None = None
    sender: str | None = None
    start_ns: int | None = None
    rate_hz: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StreamCount:
    stored: int
    lost: int
    lost_packets: int


@dataclass(frozen=True)
class Imported:
    """The driver counts what is `rejected`; what is `skipped` never reached it."""

    streams: dict[str, StreamCount]
    roles: dict[str, str]
    rejected: dict[str, int]
    skipped: dict[str, int]
    cut_short: bool


def import_capture(
    path: Path, run_path: Path, request: Request, progress: Progress = lambda _: None
) -> Imported:
    """Raises DataError or UsageError, and then leaves no run."""
    name = _checked_name(request)
    refuse_existing(run_path)
    reading = _Reading(CaptureFile(path), request, progress)
    roles: dict[str, str] = {}  # filled once the streams are known; the run reads it as it closes
    with create_run(run_path, roles=roles, rig_name="capture") as run:
        numbers = count(1)
        sink = BagSink(name, lambda: run.bag(f"{name}.{next(numbers)}".removesuffix(".1")))
        _decode(reading, request, name, sink)
        accounts = sorted(sink.accounts.items())
        if not any(account.stored for _, account in accounts):
            raise reading.nothing_found(sink.rejected)
        role, leaf = _ROLES.get(request.device, ("", ""))
        if (main := sink.accounts.get(f"/{name}/{leaf}")) and main.stored:
            roles[role] = main.output.topic
    return Imported(
        {topic: StreamCount(each.stored, each.lost, each.lost_packets) for topic, each in accounts},
        roles,
        dict(sink.rejected.most_common()),
        dict(reading.skipped.most_common()),
        reading.file.is_cut,
    )


class _Reading:
    """Surveys a capture of packets first, so that a wrong choice fails before anything is made."""

    def __init__(self, file: CaptureFile, request: Request, progress: Progress) -> None:
        self.file = file
        self.skipped = Counter[str]()
        self.radar_serial: str | None = None
        self._request, self._progress = request, progress
        self._sources: set[Source] = set()
        if not file.has_packets:
            found = kinds.kinds_in(next(file.pieces(progress), b""))
            self._contents = [f"a log of {' or '.join(found) or 'an unknown kind'}"]
            if request.device not in _STREAM_KINDS:
                raise self.nothing_found()
            if request.port or request.sender:
                raise UsageError(f"{file.path} is a plain log, so it has no ports and no senders")
            return
        traffic = Traffic()
        payloads = traffic.payloads(file.frames(lambda share: progress(share / 2)))
        survey = Survey(file.path, payloads, request.port, request.sender)
        self.skipped = traffic.skipped
        self._contents = survey.contents() + _counted(self.skipped)
        if request.device == "velodyne":
            self._sources = survey.lidar()
        elif request.device == "halo":
            self._sources, self.radar_serial = survey.radar()
        elif source := survey.only(*_STREAM_KINDS[request.device]):
            self._sources = {source}
        if not self._sources:
            raise self.nothing_found()

    def reads(self) -> Reads:
        if self.file.has_packets:
            return self.datagrams()
        return ((None, piece) for piece in self.file.pieces(self._progress))

    def datagrams(self) -> Iterator[tuple[int, bytes]]:
        frames = self.file.frames(lambda share: self._progress((1 + share) / 2))
        for source, arrival_ns, data in Traffic().payloads(frames):
            if source in self._sources:
                yield arrival_ns, data
            else:
                self.skipped["packets of other sources"] += 1

    def nothing_found(self, rejected: Mapping[str, int] | None = None) -> DataError:
        request = self._request
        choice = f" on port {request.port}" if request.port else ""
        choice += f" from {request.sender}" if request.sender else ""
        holds = "; ".join(self._contents) or "no packets"
        cause = f"there is no {request.device} data{choice} in it. It holds: {holds}"
        if rejected:
            cause += f". Rejected: {'; '.join(_counted(rejected))}"
        return DataError(self.file.path, cause + (". It is cut short" if self.file.is_cut else ""))


def _decode(reading: _Reading, request: Request, name: str, sink: BagSink) -> None:
    context, start_ns = Context(), request.start_ns
    if request.device == "velodyne":
        _feed("velodyne", {}, name, sink, reading.datagrams())
    elif request.device == "halo":  # nothing connects, so the interface is never used
        keys = {"interface": "127.0.0.1", "serial_number": reading.radar_serial}
        _feed("halo", keys, name, sink, reading.datagrams())
    elif request.device == "kvh":
        start_ns = _UNDATED_START_NS if start_ns is None else start_ns
        units = _kvh_units(request.units)
        kvh_capture(
            reading.reads(), name, sink, context, request.rate_hz, start_ns=start_ns, units=units
        )
    else:
        decode = nmea0183_capture if request.device == "nmea0183" else nmea2000_capture
        try:
            decode(reading.reads(), name, sink, context, start_ns=start_ns)
        except UsageError as error:  # the log has no dates
            raise UsageError(f"{reading.file.path}: {error} with --start") from error


def _feed(
    kind: str, keys: Mapping[str, Any], name: str, sink: BagSink, reads: Iterable[tuple[int, bytes]]
) -> None:
    chosen = driver_class(kind)
    driver = chosen(name, chosen.Settings.model_validate(keys), sink, Context())
    sink.declare(driver.outputs)
    for arrival_ns, data in reads:
        driver.feed(data, arrival_ns)
    driver.disconnect()


def _checked_name(request: Request) -> str:
    if request.device != "kvh" and (request.rate_hz or request.units):
        raise UsageError("--rate-hz and --unit are only for --device kvh")
    name = _DEFAULT_NAMES[request.device] if request.name is None else request.name
    try:
        return str(TypeAdapter(Name).validate_python(name))
    except ValidationError as error:
        raise UsageError(f"--name {name!r}: {error.errors()[0]['ctx']['error']}") from None


def _kvh_units(given: Mapping[str, str]) -> Units:
    try:
        return Units.model_validate({**FACTORY.model_dump(), **given})
    except ValidationError as error:
        fault = error.errors()[0]
        known = f"the keys are {', '.join(Units.model_fields)}"
        why = known if fault["type"] == "extra_forbidden" else fault["msg"]
        raise UsageError(f"--unit {fault['loc'][0]!r}: {why}") from None


def _counted(counts: Mapping[str, int]) -> list[str]:
    return [f"{cause} ({number})" for cause, number in counts.items()]
