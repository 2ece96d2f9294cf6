"""Scores an evaluation's stored outputs again. No algorithm runs, and ROS is not started."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.log import Run, open_run
from reeds_ros.log.files import new_folder
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring import RunScorer
from reeds_ros.scoring.cost import FRAME_TIMES, EarlierCost
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.settings import Settings, options_of
from reeds_ros.scoring.stored_results import read_facts, read_result, read_steps
from reeds_ros.scoring.work_files import Row
from reeds_ros.tasks import PROMPT, TASKS, Instance, Outcome, Status, find_task
from reeds_ros.tasks.instance import REMARKS
from reeds_ros.tasks.prompts import asking_hash

# What only the replay could know, of a run.
_RUN_FACTS = (
    *("frames_decoded", "frames_decoded_on_gpu", "frames_uploaded", "frames_unpaired"),
    *("presets_left_out", "start_s", "end_s", "replay_s", "playback"),
)
_WHOLE_SECONDS = "scored again from the outputs of whole seconds, since only those are stored"


@dataclass(frozen=True)
class Changes:
    """`runs` are those that have moved. No `algorithms` means all."""

    runs: Sequence[Path] = ()
    algorithms: Sequence[str] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    truth: str | None = None
    truth_frame: str | None = None


def rescore(
    folder: Path,
    out: Path,
    changes: Changes,
    progress: Callable[[float], None] = lambda _: None,
    *,
    keeps_tallies: bool = False,
) -> dict[str, Any]:
    """Writes a whole new evaluation at `out`, with the cost and the logs of the one in `folder`."""
    before = read_result(folder)
    folder = folder if folder.is_dir() else folder.parent
    rows = _chosen(before["results"], changes)
    if changes.truth and len(before["runs"]) > 1 and Path(changes.truth).is_file():
        raise UsageError(f"the file {changes.truth} can be the truth of only one run")
    moved = _by_id(changes.runs, [entry["id"] for entry in before["runs"]])
    with new_folder(out) as staged, ExitStack() as stack:
        runs = []
        for number, entry in enumerate(before["runs"]):
            own = [row for row in rows if row["run"] == entry["id"]]
            runs.append(stack.enter_context(_open(entry, moved.get(entry["id"]), own, changes)))
            _check_unchanged(entry, runs[-1])
            _Rescoring(folder, runs[-1], own, changes).score(number, entry, staged)
            progress((number + 1) / len(before["runs"]))
        if (folder / "logs").is_dir():
            shutil.copytree(folder / "logs", staged / "logs")
        return write_results(staged, runs, before.get("system"), keeps_tallies=keeps_tallies)


def _chosen(rows: Sequence[Row], changes: Changes) -> list[Row]:
    names = {row["algorithm"] for row in rows}
    for name in set(changes.algorithms) - names:
        raise UsageError(f"the results have no algorithm {name!r}; {suggest(name, names)}")
    chosen = [row for row in rows if row["algorithm"] in (changes.algorithms or names)]
    tasks = {find_task(row["task"]).name for row in chosen if row["task"]}
    known = {key for task in tasks for key in SCORERS[task].OPTIONS}
    for key in changes.options.keys() - known:
        raise UsageError(f"none of their tasks has the option {key!r}; {suggest(key, known)}")
    return chosen


def _by_id(paths: Sequence[Path], ids: Sequence[str]) -> dict[str, Path]:
    found = {}
    for path in paths:
        with open_run(path) as run:
            if run.id not in ids:
                raise UsageError(f"{path} is the run {run.id}, which was not evaluated")
            found[run.id] = path
    return found


def _open(entry: Row, moved: Path | None, rows: Sequence[Row], changes: Changes) -> Run:
    if not (path := moved or Path(entry["path"])).exists():
        raise DataError(path, f"the run {entry['id']} is no longer there; name it with --run")
    inputs = {role: topic for row in rows for role, topic in row["inputs"].items()}
    if about := inputs.pop(PROMPT, None):
        inputs.setdefault("camera", about)
    truth = changes.truth, changes.truth_frame
    return Plan(str(path), [], [], inputs, 0.0, None, 1.0, False, False, *truth).open_run()


def _check_unchanged(entry: Row, run: Run) -> None:
    now = {"id": run.id, "revision": run.revision, "calibration": run.calibration_hash}
    if changed := next((key for key, value in now.items() if value != entry[key]), None):
        cause = f"its {changed} has changed since the evaluation, so the algorithms must run again"
        raise DataError(run.path, cause)
    if run.truth_hash is None:
        raise UsageError(f"{run.path} has no truth of its own; name some with --truth")


class _Rescoring:
    """Of one run."""

    def __init__(self, folder: Path, run: Run, rows: Sequence[Row], changes: Changes) -> None:
        self._folder, self._run, self._rows, self._changes = folder, run, rows, changes
        self._settings = Settings(run)

    def score(self, number: int, entry: Row, out: Path) -> None:
        instances = list(map(self._instance, self._rows))
        scorer = RunScorer(self._run, number, instances, out)
        for index, row in enumerate(self._rows):
            if row["outputs"]:
                with open_run(self._folder / row["outputs"]) as bag:
                    for step in read_steps(bag):
                        scorer.add(index, step)
        facts = {key: entry[key] for key in _RUN_FACTS if key in entry}
        scorer.finish(list(map(_outcome, self._rows)), facts, list(map(self._cost, self._rows)))

    def _instance(self, row: Row) -> Instance:
        facts = {key: row[key] for key in ("task", "preset", "inputs")}
        if row["outputs"]:
            with open_run(self._folder / row["outputs"]) as bag:
                facts = read_facts(bag)
        asked, size = facts.pop("questions", None), facts.get("source_size")
        facts["source_size"] = tuple(size) if size else None
        options = {**row["options"], **self._changes.options}
        if row["task"]:
            options_of(row["task"], options, {})
        kept = {key: row[key] for key in ("algorithm", "parameters", "pacing", "transport")}
        instance = Instance(**facts, **kept, options=options, on_seconds_only=True)
        if asked and asked != asking_hash(self._settings.of(instance, Path()).questions):
            raise DataError(
                self._run.path,
                f"its truth now asks other questions than {instance.algorithm} answered; "
                "evaluate that again, and choose the others with --algorithm",
            )
        return instance

    def _cost(self, row: Row) -> EarlierCost:
        path, preset = self._folder / "per_sample_metrics.parquet", pc.field("preset")
        own = (pc.field("algorithm") == row["algorithm"]) & (pc.field("run") == row["run"])
        own &= preset == row["preset"] if row["preset"] else preset.is_null()
        try:
            table = pq.read_table(path, columns=["stamp_ns", *FRAME_TIMES], filters=own)
        except (pa.ArrowException, OSError) as error:
            raise DataError(path, f"the times of the frames cannot be read: {error}") from None
        return EarlierCost(row["cost"], *(column.to_numpy() for column in table.columns))


def _outcome(row: Row) -> Outcome:
    remarks = {key: row["unscored"][key] for key in REMARKS if key in row["unscored"]}
    if row["task"] and TASKS[row["task"]].dense:
        remarks["whole_seconds"] = _WHOLE_SECONDS
    return Outcome(Status(row["status"]), row["reason"], log=row["log"], remarks=remarks)
