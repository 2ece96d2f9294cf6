"""Kills, stalls and cuts at seeded moments, in real commands on small simulated runs.

Nothing acknowledged may be lost, nothing may hang, and nothing may be left running.
The exit code is 1 if any of that happens.
"""

import argparse
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple, Protocol

from faults_blows import Fault, Kind, MissedError
from faults_evaluation import Evaluation
from faults_processes import HungError, LeftRunningError, WrongError, adopt_orphans, clear_away
from faults_recording import Recording
from faults_service import Service
from faults_storage import Offload, Recovery, Transcoding
from figures import Figure, show

from reeds_ros.errors import ReedsError

# With each one's share of 200 faults. The costly ones have fewer, and start first.
PARTS = {
    "service": (Service, 12),
    "evaluation": (Evaluation, 20),
    "recording": (Recording, 36),
    "recovery": (Recovery, 44),
    "offload": (Offload, 44),
    "transcoding": (Transcoding, 44),
}
_MOST_TRIES = 20
_FAILURES = {
    "lost or wrong": (WrongError, ReedsError),
    "hung": (HungError,),
    "left a process running": (LeftRunningError,),
}


class Part(Protocol):
    def suffer(self, fault: Fault, folder: Path) -> None:
        """Works under the fault, does what the manual then says, and checks the outcome."""


class Trial(NamedTuple):
    part: str
    fault: Fault
    misses: int
    failure: type[Exception] | None


def shares(names: Sequence[str], count: int) -> Counter[str]:
    """Each part has one before any has two."""
    turns = [(number / PARTS[name][1], name) for name in set(names) for number in range(count)]
    return Counter(name for _, name in sorted(turns)[:count])


def campaign(counts: Counter[str], seed: int, jobs: int) -> list[Trial]:
    """A worker has one fault at a time, so all its descendants are that fault's."""
    with (
        TemporaryDirectory(prefix="faults-") as folder,
        ProcessPoolExecutor(jobs, initializer=adopt_orphans) as pool,
    ):
        try:
            names = (name for name in PARTS if counts[name])
            parts = {pool.submit(prepare, name, Path(folder, name), seed): name for name in names}
            trials = [
                pool.submit(try_until_hit, parts[ready], ready.result(), seed, number)
                for ready in as_completed(parts)
                for number in range(counts[parts[ready]])
            ]
            return [each.result() for each in trials]
        finally:
            pool.shutdown(cancel_futures=True)


def prepare(name: str, folder: Path, seed: int) -> Part:
    """With its runs and its oracle."""
    folder.mkdir()
    try:
        return PARTS[name][0](folder, seed)
    finally:
        clear_away()


def try_until_hit(name: str, part: Part, seed: int, number: int) -> Trial:
    """The kinds take turns. A failure's folder is kept."""
    kind = list(Kind)[(seed + list(PARTS).index(name) + number) % len(Kind)]
    for misses in range(_MOST_TRIES):
        fault = Fault(kind, Random(f"{seed}/{name}/{number}/{misses}"), haste=0.7**misses)
        folder, is_miss = Path(mkdtemp(prefix="fault-")), False
        try:
            part.suffer(fault, folder)
        except MissedError:
            is_miss = True
        except (WrongError, ReedsError, HungError, LeftRunningError) as error:
            print(f"{name} {number}, {fault.story}: {error}\nSee {folder}", file=sys.stderr)
            return Trial(name, fault, misses, type(error))
        finally:
            clear_away()
        shutil.rmtree(folder)
        if not is_miss:
            return Trial(name, fault, misses, None)
    raise SystemExit(f"{name} {number}: {_MOST_TRIES} faults in a row came too late")


def figures_of(trials: Sequence[Trial]) -> Iterator[Figure]:
    hits = [each for each in trials if each.fault.struck_s]
    yield Figure("hit a running process", len(hits), "faults", at_least=len(trials))
    for (name, kind), number in sorted(Counter((it.part, it.fault.kind) for it in hits).items()):
        yield Figure(f"{name}: {kind}", number, "faults")
    yield Figure("came too late, and not counted", sum(each.misses for each in trials), "faults")
    for name, number in sorted(Counter(it.part for it in hits if it.fault.is_reported).items()):
        yield Figure(f"{name}: ended as a failure with its reason", number, "faults")
    for name, errors in _FAILURES.items():
        number = sum(issubclass(each.failure, errors) for each in trials if each.failure)
        yield Figure(name, number, "faults", at_most=0)
    if lost_s := [it.fault.unwritten_s for it in hits if it.fault.unwritten_s is not None]:
        name = f"the most lost by any of {len(lost_s)} kills of a whole recording"
        yield Figure(name, max(lost_s), "s", at_most=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="how many faults must hit")
    parser.add_argument("--part", action="append", choices=list(PARTS), help="default: all")
    parser.add_argument("--jobs", type=int, default=3, help="how many faults are tried at once")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    arguments = parser.parse_args()
    began_s, counts = time.monotonic(), shares(arguments.part or list(PARTS), arguments.count)
    trials = campaign(counts, arguments.seed, arguments.jobs)
    cpu = Figure("CPU time", sum(os.times()[:4]), "s")
    wall = Figure("wall time", time.monotonic() - began_s, "s")
    show([*figures_of(trials), cpu, wall], as_json=arguments.json)
    return int(any(each.failure for each in trials))


if __name__ == "__main__":
    sys.exit(main())
