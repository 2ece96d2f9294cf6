"""One evaluation: every check first, then a pass over each run, then the results."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.evaluation.ledger import keeping
from reeds_ros.evaluation.passes import run_passes
from reeds_ros.evaluation.run_list import StrPath, list_runs
from reeds_ros.evaluation.scoring_options import GivenOptions
from reeds_ros.evaluation.smoke import smoke_test
from reeds_ros.evaluation.specs import Functions, Specs, plan_algorithms
from reeds_ros.evaluation.trial import tell_needs
from reeds_ros.log import Run
from reeds_ros.presets import Preset
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.work_files import Row, ScoredRun, work_folder

DEFAULT_TIMEOUT_S = 60.0
_LOG_TAIL_BYTES = 4000


def evaluate(
    runs: StrPath | Iterable[StrPath],
    algorithms: Specs,
    *,
    task: str | Mapping[str, str] | None = None,
    out: StrPath | None = None,
    presets: str | Iterable[str] = (),
    parameters: Mapping[str, Mapping[str, object]] | None = None,
    options: Mapping[str, object] | None = None,
    inputs: Mapping[str, str] | None = None,
    split: str | None = None,
    truth: StrPath | None = None,
    truth_frame: str | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    isolate: bool = False,
    from_topics: bool = False,
    nvdec: bool = False,
    smoke: bool = False,
    resume: bool = False,
    ray: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Replays each run once to all the algorithms, as `reeds evaluate` does.

    Args:
        runs: Runs, folders of runs, or plain bags.
        algorithms: Each a callable or `[NAME=]SPEC`, or a mapping from names to those.
        task: That of the functions and endpoints, or a mapping from their names to tasks.
        out: The folder for the results, which must be new or hold nothing but the runs.
            Without it no file is kept.
        presets: Names such as "1280x720@10". By default, all standard ones that a run can fill.
        parameters: ROS parameters or a function's keyword arguments, by algorithm name.
        options: Settings of the scoring, by `KEY` or `NAME.KEY`.
        inputs: Topics by role, in place of the run's own.
        split: Keeps only the runs of which some part is of this split.
        truth: A topic, which algorithms then do not get, or a file, in place of the run's truth.
        truth_frame: The frame whose poses that truth holds.
        start_s, end_s: The span to replay, from the start of each run. The end is exclusive.
        timeout_s: How long one step may take.
        isolate: Whether each instance has a process of its own.
        from_topics: Whether the messages come from a player, such as `ros2 bag play`, at its pace.
        nvdec: Whether the frames that are borrowed on a GPU are decoded there, from lossless HEVC.
        smoke: Whether to try a few frames of the first run first, and raise if an instance fails.
        resume: Whether to keep the passes that the same evaluation has finished in `out`.
        ray: The address of a Ray cluster, whose nodes then do the passes.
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
    if ray is not None and from_topics:
        raise UsageError("a player cannot reach the nodes of --ray; leave --from-topics out")
    if resume and out is None:
        raise UsageError("only an evaluation that has a folder, `out`, can be resumed")
    tasks = {"": task} if isinstance(task, str) else dict(task or {})
    given = GivenOptions(options or {})
    with ExitStack() as stack:
        private = Path(stack.enter_context(TemporaryDirectory(prefix="reeds-")))
        functions = Functions(tasks, private, timeout_s)
        planned = given.apply(plan_algorithms(algorithms, parameters or {}, functions))
        names = [presets] if isinstance(presets, str) else presets
        preset_names = list(dict.fromkeys(str(Preset.parse(name)) for name in names))
        paths = list_runs(runs, split)
        settings = (planned, preset_names, dict(inputs or {}), start_s, end_s, timeout_s, isolate)
        source = _truth_source(truth, truth_frame, len(paths))
        plans = [Plan(path, *settings, from_topics, source, truth_frame, nvdec) for path in paths]
        opened = [stack.enter_context(plan.open_run()) for plan in plans]
        durations_s = _checked_durations_s(plans, opened)
        folder = private / "out" if out is None else Path(out)
        ledger = stack.enter_context(keeping(folder, plans, opened, resume=resume))
        if out is None:
            stack.enter_context(_showing_logs(folder))
        if smoke and not ledger.finished:
            rows = smoke_test(plans[0], opened[0], folder / "logs")
            if untaken := given.untaken(_tasks(rows)):
                raise UsageError(untaken)
        finished = ledger.finished
        due_s = {number: each for number, each in enumerate(durations_s) if number not in finished}
        tell_needs(plans, due_s, folder, ray)
        after_first = partial(_warn_of_options, given, folder)
        system = run_passes(
            plans, folder, ray, progress or (lambda _: None), after_first, durations_s
        )
        result = write_results(folder, opened, system)
        _log_failures(result, folder)
        if out is None:
            _forget_files(result, folder)
    return result


def _checked_durations_s(plans: list[Plan], runs: list[Run]) -> list[float]:
    _refuse_repeats([run.id for run in runs])
    durations_s = []
    for plan, run in zip(plans, runs, strict=True):
        casting = Casting(plan, run)
        run.truth()  # damage here must not wait to be found until the algorithms have started
        durations_s.append((casting.end_ns + 1 - casting.start_ns) / 1e9)
    return durations_s


def _warn_of_options(given: GivenOptions, folder: Path) -> None:
    """After the first pass, every task is known."""
    scored = ScoredRun.load(work_folder(folder) / "0").instances
    if untaken := given.untaken(_tasks(each.row for each in scored)):
        logging.getLogger("reeds").warning("an option has no effect: %s", untaken)


def _tasks(rows: Iterable[Row]) -> dict[str, str | None]:
    return {row["algorithm"]: row["task"] for row in rows}


def _forget_files(result: dict[str, Any], folder: Path) -> None:
    """The end of a failed algorithm's log is shown, since its traceback would be lost."""
    for log in dict.fromkeys(row["log"] for row in result["results"] if row["reason"]):
        _show_end(folder / log)
    for row in result["results"]:
        row["log"] = row["outputs"] = None


@contextmanager
def _showing_logs(folder: Path) -> Iterator[None]:
    try:
        yield
    except ReedsError:
        for log in sorted((folder / "logs").iterdir()):
            _show_end(log)
        raise


def _show_end(log: Path) -> None:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        if tail := file.read().decode(errors="replace").rstrip():
            logging.getLogger("reeds").warning("the end of %s:\n%s", log.name, tail)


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
    for run_id, count in Counter(run_ids).items():
        if count > 1:
            raise UsageError(f"two of the runs have the id {run_id!r}; evaluate them one at a time")
