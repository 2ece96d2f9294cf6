"""Writes a new run, which appears under its name only once it is whole."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from reeds_ros import truth as truth_files
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import UsageError, suggest
from reeds_ros.geometry import Camera
from reeds_ros.log.bag_writer import SEGMENT_BYTES, BagWriter
from reeds_ros.log.calibration import Calibration
from reeds_ros.log.camera_writer import (
    CLOCK_SIMULATED,
    CLOCK_UNKNOWN,
    RECORDING_CODEC,
    CameraWriter,
    PictureWriter,
)
from reeds_ros.log.documents import FORMAT
from reeds_ros.log.files import new_folder
from reeds_ros.log.manifest import revision
from reeds_ros.log.run_files import (
    BAG_NAME,
    PRIVATE,
    Rig,
    RunFile,
    write_calibration,
    write_run_file,
)
from reeds_ros.log.versions import new_version


class RunWriter:
    """Made by `create_run`, which closes its bags."""

    def __init__(
        self, folder: Path, calibration: Calibration, *, simulated: bool, segment_bytes: int
    ) -> None:
        self.bags: dict[str, BagWriter] = {}
        self._folder = folder
        self._calibration = calibration
        self._clock_source = CLOCK_SIMULATED if simulated else CLOCK_UNKNOWN
        self._segment_bytes = segment_bytes

    def bag(self, name: str) -> BagWriter:
        """The bag of that name, made at the first call."""
        if not re.fullmatch(BAG_NAME, name):
            raise UsageError(f"{name!r} cannot name a bag: use letters, digits, _, - and .")
        if name not in self.bags:
            folder = self._folder / "bags" / name
            self.bags[name] = BagWriter(folder, segment_bytes=self._segment_bytes)
        return self.bags[name]

    def topic_bag(self, topic: str) -> BagWriter:
        """A new bag, named after the topic."""
        name = re.sub(r"\W+", "_", topic).strip("_") or "stream"
        while name in self.bags:
            name += "_"
        return self.bag(name)

    def camera(
        self, topic: str, frame_format: FrameFormat, codec: str = RECORDING_CODEC
    ) -> CameraWriter:
        """A stream of losslessly coded frames, in a bag of its own."""
        camera = self._camera(topic)
        if (camera.width, camera.height) != (frame_format.width, frame_format.height):
            raise UsageError(
                f"{topic} is calibrated at {camera.width}x{camera.height}, but its frames are "
                f"{frame_format.width}x{frame_format.height}"
            )
        return CameraWriter(
            self.topic_bag(topic),
            topic,
            self._calibration,
            frame_format,
            codec=codec,
            clock_source=self._clock_source,
        )

    def pictures(self, topic: str) -> PictureWriter:
        """A stream of JPEG or PNG files, in a bag of its own."""
        self._camera(topic)
        return PictureWriter(self.topic_bag(topic), topic, self._calibration)

    def add_truth(self, truth: truth_files.Truth) -> None:
        add_truth(self._folder, truth)

    def _camera(self, topic: str) -> Camera:
        cameras = self._calibration.cameras
        if topic not in cameras:
            raise UsageError(f"the calibration has no camera {topic!r}; {suggest(topic, cameras)}")
        return cameras[topic]


@contextmanager
def create_run(
    path: str | PathLike[str],
    *,
    roles: Mapping[str, str] | None = None,
    calibration: Calibration | None = None,
    rig_name: str = "unnamed",
    simulated: bool = False,
    run_id: str | None = None,
    privacy: str = PRIVATE,
    segment_bytes: int = SEGMENT_BYTES,
) -> Iterator[RunWriter]:
    """`path` must not exist, and is not made if the block fails.

    The id defaults to the rig's name and the start of the revision, so equal runs have equal ids.
    """
    calibration = calibration or Calibration()
    with new_folder(Path(path)) as folder:
        (folder / "bags").mkdir()
        add_calibration(folder, calibration)
        writer = RunWriter(folder, calibration, simulated=simulated, segment_bytes=segment_bytes)
        yield writer
        ids = [bag.close() for bag in writer.bags.values()]
        described = RunFile(
            format=FORMAT,
            id=run_id or f"{rig_name}-{revision(ids)[:8]}",
            rig=Rig(name=rig_name, roles=dict(roles or {})),
            simulated=simulated,
            privacy=privacy,
            bags=sorted(writer.bags),
        )
        write_run_file(folder, described)


def add_calibration(run_path: Path, calibration: Calibration) -> None:
    """Gives a run a newer version."""
    with new_version(run_path / "calibration") as folder:
        write_calibration(folder, calibration)


def add_truth(run_path: Path, truth: truth_files.Truth) -> None:
    """Gives a run a newer version."""
    with new_version(run_path / "truth") as folder:
        truth_files.write_truth(folder, truth)
