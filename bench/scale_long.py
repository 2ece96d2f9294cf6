"""A run of 76 minutes against one a tenth as long: `reeds info`, a seek, and an evaluation.

It has the boat's streams at their rates. The messages are tiny, but lie in about as many segments
as full-size ones would fill, and but for one camera's in as many chunks.
"""

import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from evaluate import watched
from figures import Figure, report
from made_runs import TOPIC, made_run

from reeds_ros.log import messages, open_run
from reeds_ros.log.bag_writer import SEGMENT_BYTES, BagWriter
from reeds_ros.log.documents import read_yaml
from reeds_ros.log.mcap_writer import LARGE_BYTES
from reeds_ros.log.run_files import RUN_FILE, RunFile, write_run_file

LONG_S, SIZE = 76 * 60, (32, 24)
MONO, COLOUR, LIDAR = (91, 5_000_000), (40, 5_000_000), (10, 2_200_000)
# By bag: messages a second, and the bytes of a real one. The first camera is made_run's.
STREAMS = {
    **dict.fromkeys(("mono_2", "mono_3", "mono_4"), MONO),
    **dict.fromkeys(("colour_1", "colour_2"), COLOUR),
    **dict.fromkeys(("lidar_1", "lidar_2"), LIDAR),
    "imu": (1000, 330),
    "radar": (64, 17_000),
    "gnss": (100, 700),
    "documentation": (25, 50_000),
    "ais": (2, 150),
    "weather": (2, 100),
    "engine": (10, 100),
}
_RECORD_BYTES, _CHUNK_BYTES = 47, 64
OTHER = "geometry_msgs/msg/PointStamped"


def segment_bytes(real_bytes: int, own_bytes: int) -> int:
    return SEGMENT_BYTES // real_bytes * (own_bytes + _RECORD_BYTES)


def write_stream(model: Path, run: Path, seconds: int, name: str) -> None:
    """One message over and over, with its stamp and sequence number changed."""
    with open_run(model) as made:
        first = next(made.messages([TOPIC]))
    rate_hz, real_bytes = STREAMS[name]
    if is_camera := STREAMS[name] in (MONO, COLOUR):
        kind, data = first.type, bytearray(first.data)
    else:
        point = messages.message_class("geometry_msgs/msg/Point")(0.0, 0.0, 0.0)
        stamped = messages.message_class(OTHER)(messages.header_message(0, name), point)
        kind, data = OTHER, bytearray(messages.serialize(stamped))
    sequence_at = 4 + -(-(12 + struct.unpack_from("<I", data, 12)[0]) // 8) * 8
    is_alone = real_bytes >= LARGE_BYTES
    most_bytes = segment_bytes(real_bytes, len(data) + _CHUNK_BYTES * is_alone)
    with BagWriter(run / "bags" / name, segment_bytes=most_bytes) as bag:
        for index in range(seconds * rate_hz):
            stamp_ns = first.stamp_ns + index * 10**9 // rate_hz
            struct.pack_into("<iI", data, 4, *divmod(stamp_ns, 10**9))
            if is_camera:
                struct.pack_into("<Q", data, sequence_at, index)
            bag.write(f"/{name}/data", kind, stamp_ns, bytes(data))
            if is_alone:
                bag.flush()


def made_trip(path: Path, seconds: int, seed: int) -> Path:
    made_run(path, seconds * MONO[0], seed, SIZE, segment_bytes=segment_bytes(MONO[1], 1000))
    described = read_yaml(path / RUN_FILE, RunFile)
    with tempfile.TemporaryDirectory(dir=path.parent) as aside, ProcessPoolExecutor() as processes:
        made_run(model := Path(aside, "run"), 1, seed, SIZE)
        list(processes.map(partial(write_stream, model, path, seconds), STREAMS))
    rig = described.rig.model_copy(update={"roles": {"camera": TOPIC}})
    bags = sorted([*described.bags, *STREAMS])
    write_run_file(path, described.model_copy(update={"bags": bags, "rig": rig}))
    os.sync()
    return path


def median_ms(work: Callable[[], object], count: int) -> float:
    times_ms = []
    for _ in range(count):
        began_s = time.perf_counter()
        work()
        times_ms.append(1e3 * (time.perf_counter() - began_s))
    return median(times_ms)


def costs(path: Path, seed: int) -> dict[tuple[str, str], float]:
    rng, words = np.random.default_rng(seed), [sys.executable, "-m", "reeds_ros.cli", "info", path]

    def seek(run_of: Callable[[], object]) -> None:
        run = run_of()
        next(run.messages(start_ns=int(rng.integers(run.start_ns, run.end_ns - 10**9))))

    opened, began_s = open_run(path), time.monotonic()
    result, peak_mb = watched(path, ["OneBox"], "source@native")
    whole_s, replay_s = time.monotonic() - began_s, result["runs"][0]["replay_s"]
    info = partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)
    return {
        ("reeds info", "ms"): median_ms(info, 5),
        ("opening, and a seek in all streams", "ms"): median_ms(
            partial(seek, partial(open_run, path)), 15
        ),
        ("a seek in all streams", "ms"): median_ms(partial(seek, lambda: opened), 15),
        ("evaluation, replaying", "s"): replay_s,
        ("evaluation, whole", "s"): whole_s,
        ("evaluation, peak memory", "MB"): peak_mb,
    }


def measure(seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        runs = [made_trip(Path(folder, str(s)), s, seed) for s in (LONG_S // 10, LONG_S)]
        with open_run(runs[1]) as run:
            yield Figure("76 minutes", sum(s.messages for s in run.streams.values()), "messages")
        yield Figure("76 minutes", len(list(runs[1].glob("bags/*/*.mcap"))), "segments")
        short, long = (costs(run, seed) for run in runs)
    for (name, unit), value in long.items():
        yield Figure(f"76 minutes: {name}", value, unit)
        # Opening checks the size of every segment.
        most = None if name.startswith("opening") else {"ms": 2, "s": 11, "MB": 1.1}[unit]
        yield Figure("    against a tenth as long", value / short[name, unit], "x", at_most=most)


if __name__ == "__main__":
    report(__doc__, measure)
