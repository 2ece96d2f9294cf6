"""A whole evaluation, against decoding and scaling once per instance; its timing; its memory.

The peer uses the same reader, codec, scaler and cores, decodes only the frames that its instance
takes, and hands nothing over. Starting processes is left out on both sides, and shown apart.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
from algorithms import BUSY_MS
from figures import Figure, report
from made_runs import ALGORITHMS, FULL_SIZE, RATE_HZ, TOPIC, made_run

from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.log.frames import FrameDecoder
from reeds_ros.log.reaches import Reaches
from reeds_ros.log.timing import Timing
from reeds_ros.presets import STANDARD_PRESETS, Preset
from reeds_ros.presets.pixels import scale_by_area

FRAMES = 3 * RATE_HZ
_numbers = count()


def evaluated(run: Path, classes: list[str], *presets: str) -> dict[str, Any]:
    specs = {f"a{index}": f"{ALGORITHMS}:{name}" for index, name in enumerate(classes)}
    result = evaluate(run, specs, out=run.with_name(f"out{next(_numbers)}"), presets=presets)
    assert all(row["status"] == "ok" for row in result["results"])
    return result


def decode_alone(path: Path, preset: Preset) -> int:
    with open_run(path) as run:
        decoder, reaches = FrameDecoder.of(run, TOPIC), Reaches(Timing(run), TOPIC, run.start_ns)
        full = np.empty(FULL_SIZE[::-1], np.uint8)
        scaled = np.empty((preset.height, preset.width), np.uint8)
        taken = [each for each in run.stamps(TOPIC) if reaches.of(each).holds_tick(preset.rate_hz)]
        spans = [(each, each) for each in taken] if preset.rate_hz else [(None, None)]
        for message in (each for span in spans for each in run.messages([TOPIC], *span)):
            decoder.decode(decoder.parse(message), full)
            if scaled.shape != full.shape:
                scale_by_area(full, scaled)
    return len(taken)


def speed(run: Path) -> Iterator[Figure]:
    started_s = time.monotonic()
    results = [evaluated(run, ["Empty"] * 8) for _ in range(3)]
    whole_s = (time.monotonic() - started_s) / len(results)
    ours_s = median(result["runs"][0]["replay_s"] for result in results)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as processes:
        list(processes.map(decode_alone, [run] * 4, STANDARD_PRESETS[2::3]))
        started_s = time.monotonic()
        delivered = sum(processes.map(decode_alone, [run] * 96, STANDARD_PRESETS * 8))
        peer_s = time.monotonic() - started_s
    assert delivered == sum(row["frames_offered"] for row in results[0]["results"])
    yield Figure("8 algorithms at 12 presets, decoded once", FRAMES / ours_s, "frames/s")
    yield Figure("8 algorithms at 12 presets, decoded per instance", FRAMES / peer_s, "frames/s")
    yield Figure("speed against decoding per instance", peer_s / ours_s, "x", at_least=10)
    yield Figure("speed against real time (91 Hz)", FRAMES / ours_s / RATE_HZ, "x")
    yield Figure("starting, scoring and reporting, not counted above", whole_s - ours_s, "s")


def timing(run: Path) -> Iterator[Figure]:
    for label, classes in (("alone", ["Busy"]), ("among 16", ["Busy"] * 9 + ["OneBox"] * 8)):
        rows = evaluated(run, classes, "source@native")["results"][: classes.count("Busy")]
        worst_ms = max((row["cost"]["mean_ms"] for row in rows), key=lambda ms: abs(ms - BUSY_MS))
        yield Figure(f"a 5 ms callback {label}, as timed", worst_ms, "ms")
        error = 100 * abs(worst_ms / BUSY_MS - 1)
        yield Figure(f"a 5 ms callback {label}, error", error, "%", at_most=10)


def watched(
    run: Path, classes: list[str], *presets: str, every_s: float = 0.1
) -> tuple[dict[str, Any], float]:
    """Also the peak PSS, in MB, of the evaluation's processes together, but for this one."""
    peak_bytes = 0
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(evaluated, run, classes, *presets)
        while wait([running], every_s).not_done:
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                peak_bytes = max(peak_bytes, sum(each.memory_full_info().pss for each in children))
    return running.result(), peak_bytes / 1e6


def memory(folder: Path, seed: int) -> Iterator[Figure]:
    # Pools dwarf all else at full size, so small frames are what would show a leak per step.
    for size, frames in ((FULL_SIZE, RATE_HZ // 2), ((160, 120), 5000)):
        label = f"{size[0]}x{size[1]}"
        runs = (made_run(folder / f"{label}-{n}", n, seed, size) for n in (frames, 10 * frames))
        short_mb, long_mb = (watched(run, ["OneBox"] * 2)[1] for run in runs)
        yield Figure(f"peak memory, {frames} frames of {label}", short_mb, "MB")
        name = f"peak memory, ten times as many frames of {label}"
        yield Figure(name, long_mb / short_mb, "x", at_most=1.1)


def measure(seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        run = made_run(Path(folder, "run"), FRAMES, seed)
        os.sync()  # or the kernel would be writing it out during the measurements
        yield from speed(run)
        yield from timing(run)
        yield from memory(Path(folder), seed)


if __name__ == "__main__":
    report(__doc__, measure)
