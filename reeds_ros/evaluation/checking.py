"""Builds a submission and runs it in its sandbox on this machine, as a service would."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.replay.plan import Plan
from reeds_ros.sandbox.errands import check_sandbox
from reeds_ros.sandbox.limits import Limits
from reeds_ros.scoring.results import write_results
from reeds_ros.simulation.voyage import write_voyage
from reeds_ros.submission.building import Builder
from reeds_ros.submission.packing import Packed
from reeds_ros.submission.store import Store
from reeds_ros.tasks import TASKS

NAME = "submission"

_SECONDS, _FORMAT, _RATE_HZ = 2.6, FrameFormat(800, 550, bit_depth=10), 10
_SENSORS = {"left": "stereo", "lidar": "lidar", "radar": "radar", "imu": "imu", "camera": "camera"}


def check(
    packed: Packed,
    run: Path | None,
    presets: list[str],
    out: Path,
    scratch: Path,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Gives what result.json holds. With no `run`, a short one is simulated."""
    check_sandbox()
    store, limits = Store(scratch), Limits()
    for path in packed.files.values():
        with store.arriving() as copy:
            store.take(shutil.copyfile(path, copy))
    (out / "logs").mkdir(parents=True)
    say("Building")
    allowed = [packed.source.git_url or ""]  # It is the author's own choice.
    builder = Builder(store, limits, out / "logs" / "reeds.build.log", packed.files, allowed)
    built = builder.build(packed.source)
    if run is None:
        say(f"Simulating {_SECONDS:g} s of a voyage")
        roles = TASKS[built.manifest.task].roles
        sensors = {"camera", *(_SENSORS[role] for role in roles if role in _SENSORS)}
        run = scratch / "simulated-voyage"
        write_voyage(
            run, _SECONDS, 0, sorted(sensors), ["all"], frame_format=_FORMAT, rate_hz=_RATE_HZ
        )
    say("Evaluating")
    algorithms = [built.algorithm(NAME, store, limits)]
    plan = Plan(str(run), algorithms, presets, {}, 0.0, None, limits.step_s, isolate=True)
    with plan.open_run() as opened:
        run_passes([plan], out, None, lambda _: None)
        return write_results(out, [opened])
