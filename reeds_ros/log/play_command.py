"""The `ros2 bag play` command for a run."""

import shlex
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from reeds_ros.log.bag_metadata import METADATA_FILE
from reeds_ros.log.bags import Bag
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.run import Run

# The player waits for no subscriber, and on a busy machine it takes seconds to find one.
_DELAY_S = 4
# Without it the player may end before its last large messages are through.
_ACKNOWLEDGED_MS = 5000
# Its default of 1,000 messages is gigabytes of full-size frames, all read before it starts.
_READ_AHEAD = 200


def play_command(run: Run, topics: Collection[str] = (), from_ns: int = 0) -> str | None:
    """Quoted for a shell. It plays everything, or `topics`, from a little before `from_ns`.

    None if rosbag2 cannot read the run.
    """
    wanted = {topic for topic in topics or run.streams if run.streams[topic].messages}
    bags = [bag for bag in run._bags if wanted & bag.streams.keys()]
    paths = [path for bag in bags for path in _paths(bag)]
    if not paths or any(map(_is_ros1, bags)) or any(path.suffix == ".zstd" for path in paths):
        return None
    names = [str(path.absolute()) for path in paths]
    inputs = names if len(names) == 1 else [word for name in names for word in ("-i", name)]
    words = ["ros2", "bag", "play", *inputs, "--clock", "--delay", str(_DELAY_S)]
    words += ["--wait-for-all-acked", str(_ACKNOWLEDGED_MS)]
    if any(run.streams[topic].type in FRAME_TYPES for topic in wanted):
        words += ["--read-ahead-queue-size", str(_READ_AHEAD)]
    start_ns = min(each.start_ns for bag in bags for each in bag.streams.values() if each.messages)
    if (offset_s := (from_ns - start_ns) // 10**9) > 0:
        words += ["--start-offset", str(offset_s)]
    return shlex.join([*words, "--topics", *sorted(topics)] if topics else words)


def _paths(bag: Bag) -> list[Path]:
    """rosbag2 opens a folder only by its metadata."""
    return [bag.path] if (bag.path / METADATA_FILE).exists() else [s.path for s in bag.segments]


def _is_ros1(bag: Bag) -> bool:
    if bag.manifest:
        return False
    return any(each.ros1_data for each in islice(bag.messages(bag.streams.keys()), 1))
