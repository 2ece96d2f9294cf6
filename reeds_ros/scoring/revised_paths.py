"""Takes the Path with which SLAM revises its poses as so many single answers."""

from collections.abc import Iterator
from dataclasses import replace

from reeds_ros.log.messages import deserialize, nanoseconds, serialize
from reeds_ros.scoring.protocol import InvalidOutputError, Output

PATH = "nav_msgs/msg/Path"


def poses_of_path(data: bytes, last: Output | None, *, at_end: bool) -> Iterator[tuple[str, bytes]]:
    """Each pose as an output like the `last` one. Raises InvalidOutputError."""
    if not at_end:  # A path at every step would grow with the square of the run's length.
        raise InvalidOutputError(f"a {PATH} counts only from on_run_end; until then, publish poses")
    try:
        poses = deserialize(data, PATH).poses
    except ValueError as error:
        raise InvalidOutputError(f"{error!s:.200}") from None
    if sum(not nanoseconds(each.header.stamp) for each in poses) > 1:
        raise InvalidOutputError("each pose of a Path needs the stamp of its frame")
    for each in poses:
        output = each
        if last is not None and hasattr(last, "child_frame_id"):
            output = replace(last, header=each.header, pose=replace(last.pose, pose=each.pose))
        yield output.__msgtype__, serialize(output)
