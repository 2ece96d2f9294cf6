"""Faults in `reeds record`. The oracle is what two simulated weather stations sent."""

import socket
import threading
import time
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import xor
from pathlib import Path
from signal import SIGINT, SIGKILL
from typing import Self

import yaml
from faults_blows import Fault, Kind, whole
from faults_contents import on_the_disk, verified_messages
from faults_processes import Command, expect

from reeds_ros.log import Run, open_run

_PERIOD_S = 0.02
_RECORDING_S, _CLOSING_S = 2.5, 0.3
_WHILE_CLOSING = 0.25


class _Station:
    """On a loopback port. Its wind speed counts its sentences; `sent_ns` has the time of each."""

    def __init__(self, name: str) -> None:
        self.name, self.topic, self.sent_ns = name, f"/{name}/wind", list[int]()
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(0.1)
        self.device = {"driver": "airmar", "tcp": f"127.0.0.1:{self._server.getsockname()[1]}"}
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._thread.join()
        self._server.close()

    def _serve(self) -> None:
        while not self._is_over.is_set():
            with suppress(OSError), self._server.accept()[0] as client:
                while not self._is_over.wait(_PERIOD_S):
                    body = f"WIMWV,10.0,R,{len(self.sent_ns) / 100:.2f},M,A".encode()
                    self.sent_ns.append(time.time_ns())
                    client.sendall(b"$%s*%02X\r\n" % (body, reduce(xor, body)))


class Recording:
    """A cut is a power cut, which takes the tail of any segment."""

    def __init__(self, _folder: Path, _seed: int) -> None:
        """Each try brings its own oracle."""

    def suffer(self, fault: Fault, folder: Path) -> None:
        trip = folder / "trip"
        with _Station("mast") as mast, _Station("stern") as stern:
            stations = [mast, stern]
            words = ("record", trip, "--config", _write_rig(folder, stations))
            (recorder := Command(folder, *words)).wait_to_begin(trip.exists)
            if is_closing := fault.random.random() < _WHILE_CLOSING:
                _wait_for_news(recorder, trip, stations)
                recorder.process.send_signal(SIGINT)
            within_s = _CLOSING_S if is_closing else _RECORDING_S
            fault.strike(recorder, within_s, lambda: whole(trip.glob("bags/*/*.mcap")))
            written = set(on_the_disk(trip))
            if is_closing or fault.has_killed(recorder):
                if recorder.finish(-SIGKILL if fault.has_killed(recorder) else 0):
                    Command(folder, "recover", trip).finish()
                recorder = Command(folder, *words, "--resume")
            _wait_for_news(recorder, trip, stations)
            recorder.process.send_signal(SIGINT)
            recorder.finish()
        lost = written - set(verified_messages(trip))
        expect(not lost, f"{len(lost)} messages that had reached the disk are lost")
        with open_run(trip) as run:
            for station in stations:
                missing = _missing(run, station, may_start_late=bool(fault.killed))
                if fault.kind == Kind.KILL and fault.killed_all:
                    waits_s = (fault.struck_s - station.sent_ns[each] / 1e9 for each in missing)
                    fault.unwritten_s = max([fault.unwritten_s or 0.0, *waits_s])


def _write_rig(folder: Path, stations: list[_Station]) -> Path:
    hosts = {"boat": {"reserve_gb": 0.01, "warn_minutes": 0.01}}
    rig = {"name": "faults", "hosts": hosts, "devices": {it.name: it.device for it in stations}}
    (path := folder / "rig.yaml").write_text(yaml.safe_dump(rig))
    return path


def _wait_for_news(recorder: Command, trip: Path, stations: list[_Station]) -> None:
    now_ns, wanted = time.time_ns(), {each.topic for each in stations}
    recorder.wait_for(
        lambda: wanted <= {topic for topic, stamp_ns, _ in on_the_disk(trip) if stamp_ns > now_ns},
        "new data of every station",
    )


def _missing(run: Run, station: _Station, *, may_start_late: bool) -> list[int]:
    """Sentences must be kept once and in order, and a gap must lie where any are missing."""
    messages = run.messages([station.topic])
    kept = [(round(run.deserialize(each).speed_m_s * 100), each.stamp_ns) for each in messages]
    expect(kept[-1][0] < len(station.sent_ns), f"{station.topic} has what was never sent")
    gaps = list(run.gaps(station.topic))
    # If a crash leaves nothing of a stream, nothing shows that it had begun.
    for (before, from_ns), (after, to_ns) in pairwise(kept if may_start_late else [(-1, 0), *kept]):
        expect(after > before, f"{station.topic} has sentence {after} after {before}")
        has_gap = any(gap.start_ns <= to_ns and from_ns <= gap.end_ns for gap in gaps)
        expect(after == before + 1 or has_gap, f"{station.topic}: no gap from {before} to {after}")
    return sorted(set(range(kept[-1][0])) - {number for number, _ in kept})
