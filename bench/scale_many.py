"""A hundred empty algorithms at the twelve presets, and what one costs beside a memory copy.

The peer decodes for each instance. One algorithm's twelve are measured, and stand for all 1,200.
"""

import os
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from evaluate import decode_alone, evaluated, watched
from figures import Figure, report
from made_runs import FULL_SIZE, RATE_HZ, made_run

from reeds_ros.presets import STANDARD_PRESETS

ALGORITHMS, FRAMES, SAMPLES = 100, 6 * RATE_HZ, 4
USUAL_OPEN_FILES = 1024


def hundred(run: Path) -> Iterator[Figure]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_OPEN_FILES, USUAL_OPEN_FILES))
    began_s = time.monotonic()
    result, peak_mb = watched(run, ["Empty"] * ALGORITHMS, every_s=10)
    whole_s, (entry,) = time.monotonic() - began_s, result["runs"]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as processes:
        list(processes.map(decode_alone, [run] * 4, STANDARD_PRESETS[2::3]))
        began_s = time.monotonic()
        taken = sum(processes.map(decode_alone, [run] * 12 * SAMPLES, STANDARD_PRESETS * SAMPLES))
        peer_s = (time.monotonic() - began_s) * ALGORITHMS / SAMPLES
    assert taken * ALGORITHMS == SAMPLES * sum(row["frames_offered"] for row in result["results"])
    title = f"{ALGORITHMS} algorithms at 12 presets"
    yield Figure(f"{title}: decodings of a frame", entry["frames_decoded"] / FRAMES, "", at_most=1)
    yield Figure(f"{title}: peak memory (PSS)", peak_mb * 1e6 / 2**30, "GiB", at_most=6)
    yield Figure(title, FRAMES / entry["replay_s"], "frames/s")
    yield Figure(
        f"{title}: against decoding for each", peer_s / entry["replay_s"], "x", at_least=30
    )
    yield Figure(f"{title}: starting, scoring and reporting", whole_s - entry["replay_s"], "s")


def copy_ms() -> float:
    source, target = (np.ones(FULL_SIZE[::-1], np.uint16) for _ in range(2))
    times_ms = []
    for _ in range(50):
        began_s = time.process_time()
        np.copyto(target, source)
        times_ms.append(1e3 * (time.process_time() - began_s))
    return median(times_ms)


def cpu_s(run: Path) -> float:
    """Of all the evaluation's other processes."""
    before = os.times()
    evaluated(run, ["Empty"])
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def one(run: Path, short: Path) -> Iterator[Figure]:
    """The difference between two lengths leaves out the start."""
    ours_ms = median(1e3 * (cpu_s(run) - cpu_s(short)) / (FRAMES - RATE_HZ) for _ in range(3))
    yield Figure("one algorithm at 12 presets: CPU time for a frame", ours_ms, "ms")
    yield Figure("one warm copy of that frame", peer_ms := copy_ms(), "ms")
    yield Figure("one algorithm at 12 presets, in copies", ours_ms / peer_ms, "x", at_most=15)


def measure(seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        run, short = (made_run(Path(folder, str(n)), n, seed) for n in (FRAMES, RATE_HZ))
        os.sync()
        yield from one(run, short)
        with ProcessPoolExecutor(1) as apart:  # a hard limit cannot be raised again
            yield from apart.submit(_listed, run).result()


def _listed(run: Path) -> list[Figure]:
    return list(hundred(run))


if __name__ == "__main__":
    report(__doc__, measure)
