"""Faults in `reeds recover`, `offload` and `transcode`. The oracle is every byte of every file."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from signal import SIGKILL

import numpy as np
import yaml
from faults_blows import Fault, Kind, whole
from faults_contents import Stored, expect_same, files, on_the_disk, verified_messages
from faults_processes import Command, expect

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.camera_writer import CameraWriter
from reeds_ros.log.durability import WORK_FOLDER
from reeds_ros.log.manifest import segment_name
from reeds_ros.log.parts import begin_part, new_bag_folder
from reeds_ros.log.retracing import segment_numbers
from reeds_ros.log.verify import verify_run

_HOSTS = ("port", "starboard")
_FORMAT, _FRAMES = FrameFormat(160, 120, 10), 60
_CALIBRATION = Calibration({f"/{host}/image": Camera(host, 160, 120) for host in _HOSTS})


def _recorded(run: Path, host: str, seed: int) -> BagWriter:
    """A host's part, with a camera that films noise into about eight segments, and is left open."""
    begin_part(
        run,
        run_id="trip",
        rig_name="boat",
        roles={},
        simulated=True,
        calibration=_CALIBRATION,
        description={},
        host=host,
        hosts=_HOSTS,
        resume=False,
    )
    bag = BagWriter(new_bag_folder(run, host, host), durable=True, segment_bytes=200_000)
    camera = CameraWriter(
        bag, f"/{host}/image", _CALIBRATION, _FORMAT, codec="bitplane", clock_source=5
    )
    random = np.random.default_rng([seed, _HOSTS.index(host)])
    for number in range(_FRAMES):
        samples = random.integers(0, 1024, _FORMAT.shape, np.uint16)
        camera.write(1_700_000_000 * 10**9 + number * 10**8, samples)
        bag.flush()
    return bag


def _to_the_end(command: Command, fault: Fault) -> bool:
    """Whether it was killed."""
    return bool(command.finish(-SIGKILL if fault.has_killed(command) else 0))


class Recovery:
    """One bag was closed and one was not, and a segment of each is cut before every recovery."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._run = folder / "trip"
        _recorded(self._run, "port", seed).close()
        _recorded(self._run, "starboard", seed).abandon()

    def suffer(self, fault: Fault, folder: Path) -> None:
        run = shutil.copytree(self._run, folder / "trip")
        for host in _HOSTS:
            fault.cut(whole(run.glob(f"bags/{host}/*.mcap")))
        intact = _frames(on_the_disk(run))
        oracle = shutil.copytree(run, folder / "oracle")
        took_s = Command(folder, "recover", oracle).working_time_s(lambda: _work_folders(oracle))

        command = Command(folder, "recover", run)
        command.wait_to_begin(lambda: _work_folders(run))
        fault.strike(command, took_s, lambda: dict(_written_back(run)))
        if _to_the_end(command, fault):
            Command(folder, "recover", run).finish()
        expect(_frames(verified_messages(run)) == intact, "it has not kept just the intact frames")
        expect_same(files(run), files(oracle), "the recovered run")


def _frames(messages: Iterable[Stored]) -> list[Stored]:
    return sorted(each for each in messages if each[0] in _CALIBRATION.cameras)


def _work_folders(run: Path) -> list[Path]:
    return [work for host in _HOSTS if (work := run / "bags" / host / WORK_FOLDER).exists()]


def _written_back(run: Path) -> Iterator[tuple[Path, int]]:
    """What a recovery under way has written anew, and so a power cut could take."""
    for work in _work_folders(run):
        if (work / "moved").exists() and (work / "plan.yaml").exists():
            plan = yaml.safe_load((work / "plan.yaml").read_text())
            for number in segment_numbers(work.parent):
                if number >= plan["segment"]:
                    safe_bytes = plan["offset"] if number == plan["segment"] else 0
                    yield work.parent / segment_name(number), safe_bytes


class Offload:
    """Two hosts' parts become one run. A cut takes any file of a bag that was copied."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._parts = [folder / host for host in _HOSTS]
        for part in self._parts:
            _recorded(part, part.name, seed).close()
        self._sources, dest = [files(part) for part in self._parts], folder / "oracle"
        self._took_s = Command(folder, "offload", *self._parts, dest).working_time_s(dest.exists)
        self._oracle, self._messages = files(dest), verified_messages(dest)

    def suffer(self, fault: Fault, folder: Path) -> None:
        words = ("offload", *self._parts, dest := folder / "trip")
        (command := Command(folder, *words)).wait_to_begin(dest.exists)
        fault.strike(command, self._took_s, lambda: whole(dest.glob("bags/*/*")))
        if _to_the_end(command, fault):
            if fault.kind == Kind.KILL and _passes_for_whole(dest):
                expect(verified_messages(dest) == self._messages, "half a copy passes for whole")
            Command(folder, *words).finish()
        expect_same(files(dest), self._oracle, "the copy")
        expect([files(part) for part in self._parts] == self._sources, "a source has changed")


def _passes_for_whole(path: Path) -> bool:
    try:
        with open_run(path) as run:
            return not verify_run(run)
    except DataError:
        return False


class Transcoding:
    """A cut takes a segment of the source while the command goes on."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._run = folder / "trip"
        for host in _HOSTS:
            _recorded(self._run, host, seed).close()
        command = self._start(folder, self._run)
        self._took_s = command.working_time_s(lambda: self._partials(folder))
        self._oracle = files(folder / "copy")

    def suffer(self, fault: Fault, folder: Path) -> None:
        source, out = shutil.copytree(self._run, folder / "trip"), folder / "copy"
        (command := self._start(folder, source)).wait_to_begin(lambda: self._partials(folder))
        segments = whole(source.glob("bags/*/*.mcap"))
        fault.strike(command, self._took_s, lambda: segments, power_cut=False)
        if fault.kind != Kind.CUT:
            _to_the_end(command, fault)
            expect_same(files(source), files(self._run), "the source")
        elif command.finish(0, 1):
            fault.is_reported = True
            expect(not out.exists() and not self._partials(folder), "a failure has left a copy")
        if command.process.returncode and not out.exists():
            self._start(folder, self._run).finish()
        expect_same(files(out), self._oracle, "the copy")

    @staticmethod
    def _start(folder: Path, source: Path) -> Command:
        return Command(folder, "transcode", source, folder / "copy", "--codec", "ffv1")

    @staticmethod
    def _partials(folder: Path) -> list[Path]:
        return list(folder.glob(".copy.partial-*"))
