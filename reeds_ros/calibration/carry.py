"""Gives a run the calibration of another, with findings that say what came from where."""

from contextlib import suppress

from reeds_ros.calibration.findings import Findings, SensorFindings, move_text
from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import UsageError
from reeds_ros.log import Calibration, Run
from reeds_ros.log.carrying import Source, by_topic, carry
from reeds_ros.log.documents import read_yaml
from reeds_ros.log.messages import CAMERA_INFO, FRAME_TYPES
from reeds_ros.log.run_files import RUN_FILE, RunFile

_WORDS = {"cameras": "lens", "vignettes": "vignette", "time_offsets_ns": "time offset"}
_ABOUT_A_DEVICE = ("/clock", "/status", "/reports")


def carry_to(run: Run, source: Source) -> tuple[Calibration, Findings]:
    """The findings' `run` is the source's. Raises UsageError if the two are not of one rig."""
    own, frames = run.calibration, _frames(run)
    rig_name = read_yaml(run.path / RUN_FILE, RunFile).rig.name
    topics = {*run.streams, *(topic for entries in by_topic(own).values() for topic in entries)}
    carried = carry(source, own, rig_name, topics, frames.values())
    for topic in sorted(carried.topics.keys() & frames.keys()):
        camera = carried.calibration.cameras.get(topic)
        if camera and topic not in own.cameras and run.streams[topic].type in FRAME_TYPES:
            stored = run.frame_format(topic)
            if (camera.width, camera.height) != (stored.width, stored.height):
                raise UsageError(
                    f"{topic} is {camera.width}x{camera.height} in {source.folder}, but "
                    f"{stored.width}x{stored.height} here; calibrate it as it is now"
                )
    number, sensors = source.folder.resolve().name, {}
    for topic in sorted(topics):
        names = (_WORDS[name] for name in carried.topics.get(topic, ()))
        taken = dict.fromkeys(names, f"that of version {number}")
        frame = frames.get(topic)
        if frame and (move := move_text(own, carried.calibration, BASE_FRAME, frame)):
            taken["mount"] = move
        kept = dict.fromkeys(_lacking(topic, frame, own, source.calibration), "the source has none")
        if taken or kept:
            sensors[topic] = SensorFindings(taken=taken, kept=kept)
    whence = source.run.id if source.run else f"calibration {source.hash}"
    return carried.calibration, Findings(method="carry", run=whence, sensors=sensors)


def _frames(run: Run) -> dict[str, str]:
    """Of each stream that has one."""
    frames = {}
    for topic, stream in run.streams.items():
        if stream.messages and stream.type != CAMERA_INFO and not topic.endswith(_ABOUT_A_DEVICE):
            with suppress(UsageError):
                frames[topic] = run.frame_id(topic)
    return frames


def _lacking(topic: str, frame: str | None, own: Calibration, given: Calibration) -> list[str]:
    """What the run knew of that stream, and keeps."""
    names = [
        _WORDS[name]
        for name, each in by_topic(own).items()
        if topic in each.keys() - getattr(given, name).keys()
    ]
    here, there = (each.transform(BASE_FRAME, frame or BASE_FRAME) for each in (own, given))
    return names + ["mount"] * (here is not None and there is None)
