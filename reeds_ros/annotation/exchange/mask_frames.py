"""Ties a mask to a frame of one of the run's cameras."""

from pathlib import PurePosixPath

from reeds_ros.annotation.recording import Lens, Recording, Shot
from reeds_ros.errors import suggest


def mask_time_ms(recording: Recording, shot: Shot) -> int:
    """The whole second, if this is that second's frame."""
    second_ms = (shot.stamp_ns + 500_000_000) // 10**9 * 1000
    of_second = recording.shot(shot.lens, second_ms)
    return second_ms if of_second and of_second.stamp_ns == shot.stamp_ns else round(shot.time_ms)


def named_shot(
    recording: Recording, file_name: str, topic: str | None, stamp_ns: int | None
) -> Shot:
    """What is not given is taken from `CAMERA/STAMP_NS.png`. Raises ValueError with the cause."""
    name = PurePosixPath(file_name.replace("\\", "/"))
    if stamp_ns is None:
        if not (name.stem.isascii() and name.stem.isdigit() and len(name.stem) < 20):
            raise ValueError(f"its file_name should be CAMERA/STAMP_NS.png, not {file_name!r:.80}")
        stamp_ns = int(name.stem)
    lens = _lens(recording, topic or "/".join(name.parent.parts))
    if stamp_ns >= 2**63 or next(recording.run.stamps(lens.topic, stamp_ns), None) != stamp_ns:
        raise ValueError(f"{lens.topic} has no frame with the stamp {stamp_ns} ns")
    return recording.shot_at(lens, stamp_ns)


def _lens(recording: Recording, folder: str) -> Lens:
    if not folder and len(recording.lenses) == 1:
        return recording.lenses[0]
    by_name = {lens.topic.removeprefix("/"): lens for lens in recording.lenses}
    # Tools put folders of their own in front, such as images/.
    if names := [name for name in by_name if f"/{folder}".endswith(f"/{name}")]:
        return by_name[max(names, key=len)]
    cause = f"{folder!r:.60} is no camera of the run" if folder else "it names no camera"
    raise ValueError(f"{cause}; {suggest(folder[:100], by_name)}")
