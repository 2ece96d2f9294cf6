"""One evaluation: every check first, then a pass over each run, then the results."""

import math
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from reeds_ros.errors import UsageError
from reeds_ros.evaluation.local_pass import LocalPass
from reeds_ros.evaluation.specs import plan_algorithms
from reeds_ros.presets import Preset
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.scoring import write_results
from reeds_ros.scoring.work_files import work_folder

StrPath = str | os.PathLike[str]
DEFAULT_TIMEOUT_S = 60.0


def evaluate(
    runs: StrPath | Iterable[StrPath],
    algorithms: str | Iterable[str] | Mapping[str, str],
    *,
    out: StrPath,
    presets: str | Iterable[str] = (),
    parameters: Mapping[str, Mapping[str, object]] | None = None,
    inputs: Mapping[str, str] | None = None,
    truth: StrPath | None = None,
    truth_frame: str | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    isolate: bool = False,
    from_topics: bool = False,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Replays each run once to all the algorithms, as `reeds evaluate` does.

    Args:
        runs: Run folders or plain bags.
        algorithms: Each `[NAME=]SPEC`, or a mapping from names to specs.
        out: The folder for the results, which must be new or hold nothing but the runs.
        presets: Names such as "1280x720@10". By default, all standard ones that a run can fill.
        parameters: ROS parameters, by algorithm name.
        inputs: Topics by role, in place of the run's own.
        truth: A topic, which algorithms then do not get, or a file, in place of the run's truth.
        truth_frame: The frame whose poses that truth holds.
        start_s, end_s: The span to replay, from the start of each run. The end is exclusive.
        timeout_s: How long one step may take.
        isolate: Whether each instance has a process of its own.
        from_topics: Whether the messages come from a player, such as `ros2 bag play`, at its pace.
        progress: Called with the share done, from 0 to 1.

    Returns:
        What `result.json` holds. An instance that failed raises nothing: read its `status`.

    Raises:
        ReedsError: The arguments make no sense, a run is damaged, or a node died.
        OSError: The results cannot be written.
    """
    if not (0 <= start_s < math.inf and 0 <= (end_s or 0) < math.inf and 0 < timeout_s < math.inf):
        raise UsageError(
            "the start and the end must be finite and not negative; the timeout, above 0"
        )
    planned = plan_algorithms(algorithms, parameters or {})
    names = [presets] if isinstance(presets, str) else presets
    preset_names = list(dict.fromkeys(str(Preset.parse(name)) for name in names))
    paths = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    settings = (planned, preset_names, dict(inputs or {}), start_s, end_s, timeout_s, isolate)
    source = _truth_source(truth, truth_frame, len(paths))
    plans = [Plan(os.fspath(path), *settings, from_topics, source, truth_frame) for path in paths]
    with ExitStack() as stack:
        opened = [stack.enter_context(plan.open_run()) for plan in plans]
        _refuse_repeats([run.id for run in opened])
        for plan, run in zip(plans, opened, strict=True):
            Casting(plan, run)
            run.truth()  # damage here must not wait to be found until the algorithms have started
        folder = _create(Path(out), [run.path for run in opened])
        stack.callback(shutil.rmtree, work_folder(folder), ignore_errors=True)
        report = progress or (lambda _: None)
        for number, plan in enumerate(plans):
            LocalPass(plan, number, folder).run(
                lambda share, done=number: report((done + share) / len(plans))  # type: ignore[misc]
            )
        report(1.0)
        result = write_results(folder, opened)
    _log_failures(result, folder)
    return result


def _truth_source(truth: StrPath | None, truth_frame: str | None, runs: int) -> str | None:
    if truth is None:
        if truth_frame is not None:
            raise UsageError("--truth-frame describes the poses of --truth, which is missing")
        return None
    if runs > 1 and Path(truth).is_file():
        raise UsageError(f"the file {truth} can be the truth of one run; evaluate them one by one")
    return os.fspath(truth)


def _log_failures(result: dict[str, Any], out: Path) -> None:
    """Not every fault leaves a trace in the process that had it."""
    for row in result["results"]:
        if row["reason"]:
            with (out / row["log"]).open("a", encoding="utf-8") as log:
                where = f"{row['run']} at {row['preset'] or 'no preset'}"
                log.write(f"[reeds] {where}: {row['status']}: {row['reason']}\n")


def _refuse_repeats(run_ids: list[str]) -> None:
    if not run_ids:
        raise UsageError("there is no run to evaluate")
    for run_id in run_ids:
        if run_ids.count(run_id) > 1:
            raise UsageError(f"two of the runs have the id {run_id!r}; evaluate them one at a time")


def _create(out: Path, runs: list[Path]) -> Path:
    allowed = {run.resolve() for run in runs}
    if (out / "logs" / "reeds.replay.log").exists():  # all that an interrupted evaluation leaves
        allowed.add((out / "logs").resolve())
    if out.exists() and not (
        out.is_dir() and {each.resolve() for each in out.iterdir()} <= allowed
    ):
        raise UsageError(f"{out} already exists; name a new folder for the results")
    (out / "logs").mkdir(parents=True, exist_ok=True)
    return out
