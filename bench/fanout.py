"""Hands 3208x2200 16-bit frames to 16 subscriber nodes, by loan and as sensor_msgs/Image.

Both sides start from a frame in memory: the loans go through the real scheduler, sockets and
algorithm processes, but nothing is read, decoded or scored. Each subscriber reads one pixel.
"""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import image_topic
from figures import Figure, report
from made_runs import ALGORITHMS, FULL_SIZE, TOPIC, made_run

from reeds_ros.evaluation.children import Children
from reeds_ros.evaluation.local_pass import environment_apart
from reeds_ros.lending.channel import socket_pair
from reeds_ros.log import open_run
from reeds_ros.replay.feed import Arrival, Feed, Round
from reeds_ros.replay.lock_step import LockStepReplay
from reeds_ros.replay.plan import Algorithm, Casting, Plan
from reeds_ros.replay.records import Ending, unpack_steps

SUBSCRIBERS = 16
FRAMES = 3000


@dataclass
class Launcher:
    children: Children
    log: Path
    # A child is killed when the thread that started it ends, so one thread starts them all.
    parent = ThreadPoolExecutor(1)

    def start(self, algorithm: int) -> tuple[int, int]:
        ours, theirs = socket_pair()
        host = ("reeds_ros.algorithm.host", [theirs], [f"{ALGORITHMS}:Empty"])
        started = self.parent.submit(self.children.start, *host, self.log, environment_apart())
        return started.result(), ours.detach()

    def stop(self, pid: int) -> int | None:
        return self.children.stop(pid)


class Tally:
    """Takes the scorer node's place."""

    def __init__(self) -> None:
        self.records: list[bytes] = []
        self.process = self

    def pin(self, cores: object) -> None: ...

    def begin(self, beginning: object) -> None: ...

    def score(self, records: list[bytes]) -> dict[int, str]:
        self.records += records
        return {}

    def finish(self, ending: Ending) -> None:
        self.ending = ending


class FromMemory(LockStepReplay):
    """Lends the run's first frame over and over, writing it only into slots that are new."""

    def _arrivals(self, feeds: Mapping[str, Feed]) -> Iterator[Arrival]:
        first, written = next(super()._arrivals(feeds)), set()

        def plan() -> Round | None:
            planned = first.plan()
            if written.issuperset(planned.slots):
                planned.fill = lambda: None
            written.update(planned.slots)
            return planned

        for index, arrival in enumerate(repeat(first._replace(plan=plan), FRAMES + 100)):
            if index == 50:
                started_s = time.monotonic()
            elif index == FRAMES + 50:
                self.frames_per_second = FRAMES / (time.monotonic() - started_s)
            yield arrival


def lent_frames_per_second(size: tuple[int, int], seed: int) -> float:
    algorithms = [Algorithm(f"a{n}", "", {"encoding": "mono16"}) for n in range(SUBSCRIBERS)]
    with tempfile.TemporaryDirectory() as folder, Children() as children:
        path, tally = made_run(Path(folder, "run"), 12, seed, size), Tally()
        os.sync()
        plan = Plan(str(path), algorithms, ["source@native"], {"camera": TOPIC}, 0, None, 60, False)
        with open_run(path) as run:
            replay = FromMemory(Casting(plan, run), Launcher(children, Path(folder, "log")), tally)
            replay.run()
    assert {outcome.reason for outcome in tally.ending.outcomes} == {None}, tally.ending
    assert len(list(unpack_steps(b"".join(tally.records)))) == SUBSCRIBERS * (FRAMES + 101)
    return replay.frames_per_second


def measure(seed: int) -> Iterator[Figure]:
    full, tiny = (lent_frames_per_second(size, seed) for size in (FULL_SIZE, (16, 16)))
    yield Figure("loans, full frames", full, "frames/s")
    yield Figure("loans, 16x16 frames", tiny, "frames/s")
    yield Figure("time of a full frame against a tiny one", tiny / full, "x", at_most=2)
    peer = image_topic.frames_per_second(FULL_SIZE, SUBSCRIBERS, 20)
    yield Figure("sensor_msgs/Image through rclpy, full frames", peer, "frames/s")
    yield Figure("speed against sensor_msgs/Image", full / peer, "x", at_least=200)


if __name__ == "__main__":
    report(__doc__, measure)
