"""`reeds import`: turns a public data set, or a capture of a sensor, into a run."""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reeds_ros.cli.terminal import positive, print_json, progress_bar
from reeds_ros.datasets.formats import FORMATS
from reeds_ros.log import open_run
from reeds_ros.log.run_files import RUN_FILE

_PARSERS: dict[type, Callable[[str], object]] = {float: positive, Path: Path, str: str}
_DEVICES = ("velodyne", "halo", "nmea0183", "nmea2000", "kvh")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_subparsers(dest="format", required=True, metavar="FORMAT")

    def add_format(name: str, summary: str) -> argparse.ArgumentParser:
        return formats.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    for name, form in FORMATS.items():
        each = add_format(name, form.summary)
        each.add_argument("source", type=Path, metavar="SOURCE", help=form.source)
        each.add_argument("run", type=Path, metavar="RUN", help="the folder to create")
        for option in form.options:
            each.add_argument(
                option.flag,
                dest=option.keyword,
                type=_PARSERS[option.type],
                metavar=option.placeholder,
                help=option.help,
            )
    summary = "one device's traffic in a pcap, a pcapng or a log, gzipped or not"
    _add_capture_arguments(add_format("capture", summary))


def run(arguments: argparse.Namespace) -> int:
    if arguments.format == "capture":
        return _import_capture(arguments)
    form = FORMATS[arguments.format]
    options = {option.keyword: getattr(arguments, option.keyword) for option in form.options}
    with progress_bar("Importing") as progress:
        form.importer(arguments.source, arguments.run, progress=progress, **options)
    if not (arguments.run / RUN_FILE).exists():
        print(f"Wrote {arguments.run}: a folder of {len(list(arguments.run.iterdir()))} runs")
        return 0
    with open_run(arguments.run) as made:
        topics = dict.fromkeys(made.roles.values())
        parts = [f"{made.streams[topic].messages} messages on {topic}" for topic in topics]
        truth = "with truth" if made.truth_hash else "with no truth"
        print(f"Wrote {arguments.run}: {' and '.join(parts) or 'no sensor'}, {truth}")
    return 0


def _add_capture_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="FILE", help="the capture")
    add("run", type=Path, metavar="RUN", help="the folder to create")
    add("--device", required=True, choices=_DEVICES, help="what was captured")
    add("--name", help="the device's name, which starts its topics")
    add("--port", type=_port, help="the device's UDP or TCP port, if there are several")
    add("--sender", metavar="ADDRESS", help="the device's address, if there are several")
    add("--start", type=_time_ns, metavar="TIME", help="when a log with no dates starts (ISO 8601)")
    add("--rate-hz", type=positive, metavar="HZ", help="the rate that a KVH was set to (1000)")
    units = "a unit that a KVH was set to, as under `units` in a rig file"
    add("--unit", action="append", default=[], metavar="KEY=VALUE", help=units)
    add("--json", action="store_true", help="print JSON and nothing else")


def _import_capture(arguments: argparse.Namespace) -> int:
    from reeds_ros.recording.captures import Request, import_capture  # slow to import

    units = dict(each.partition("=")[::2] for each in arguments.unit)
    choice = arguments.port, arguments.sender
    request = Request(
        arguments.device, arguments.name, *choice, arguments.start, arguments.rate_hz, units
    )
    with progress_bar("Importing") as progress:
        imported = import_capture(arguments.source, arguments.run, request, progress)
    if arguments.json:
        with open_run(arguments.run) as made:
            print_json({"revision": made.revision, **asdict(imported)})
        return 0
    print(f"Wrote {arguments.run}")
    for topic, stream in imported.streams.items():
        packets = f", {stream.lost_packets} packets lost" if stream.lost_packets else ""
        print(f"  {topic}: {stream.stored} stored, {stream.lost} lost{packets}")
    for label, counts in (("Rejected", imported.rejected), ("Skipped", imported.skipped)):
        for cause, count in counts.items():
            print(f"{label} {count}: {cause}")
    if imported.cut_short:
        print(f"{arguments.source} is cut short. All that comes before the cut was kept.")
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 1 << 16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def _time_ns(text: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = _EPOCH
    since = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
    if not 0 < since.total_seconds() < 1 << 31:  # what a ROS stamp holds
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time from 1970 to 2037, written as 2024-06-01T12:00:00Z"
        )
    return since // timedelta(microseconds=1) * 1000
