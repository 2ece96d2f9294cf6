"""Pools each instance over the runs."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy

from reeds_ros.scoring.axes.assessment import Assessed, assess
from reeds_ros.scoring.axes.conditions import label_pieces
from reeds_ros.scoring.axes.ranks import add_ranks
from reeds_ros.scoring.cost import pooled_cost
from reeds_ros.scoring.protocol import Judgement, figures_of, pool
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row, Scored, ScoredRun
from reeds_ros.tasks import TASKS, Status

_OF_ONE_RUN = ("run", "inputs", "log", "outputs")
_COUNTS = ("frames_offered", "frames_missed", "frames_answered", "frames_scored")


def summarise(runs: Sequence[ScoredRun]) -> list[Row]:
    """Completes the runs' own rows, and returns a ranked row for each algorithm and preset."""
    label_pieces(runs)
    for run in runs:
        add_ranks([assess(scored.row, [scored]) for scored in run.instances])
    grouped = _by_instance(runs)
    rows = [_pooled(parts) for parts in grouped]
    if len(runs) > 1:
        add_ranks([assess(row, parts) for row, parts in zip(rows, grouped, strict=True)])
    return rows


def pooled_instances(runs: Sequence[ScoredRun]) -> list[Assessed]:
    """The rows of `summarise`, not yet ranked."""
    label_pieces(runs)
    return [assess(_pooled(parts), parts) for parts in _by_instance(runs)]


def _by_instance(runs: Sequence[ScoredRun]) -> list[list[Scored]]:
    groups: dict[str, dict[str | None, list[Scored]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for scored in run.instances:
            groups[scored.row["algorithm"]][scored.row["preset"]].append(scored)
    grouped: list[list[Scored]] = []
    for presets in groups.values():
        # An algorithm that failed before it had presets has failed that run at all of them.
        if len(presets) > 1 and any(
            each.row["status"] != Status.OK for each in presets.get(None, [])
        ):
            failures = presets.pop(None)
            for parts in presets.values():
                parts.extend(failures)
        grouped += presets.values()
    return grouped


def _pooled(parts: Sequence[Scored]) -> Row:
    rows = [part.row for part in parts]
    first = next((row for row in rows if row["task"]), rows[0])
    pooled = {key: deepcopy(value) for key, value in first.items() if key not in _OF_ONE_RUN}
    pooled["runs"] = [row["run"] for row in rows]
    if len(rows) == 1:
        return pooled
    pooled |= {key: sum(row[key] for row in rows) for key in _COUNTS}
    pooled["partial"] = any(row["partial"] for row in rows)
    pooled["options"] = {key: value for row in rows for key, value in row["options"].items()}
    costs = [row["cost"] for row in rows]
    pooled["cost"] = pooled_cost(costs, pool(part.arrays("cost") for part in parts))

    remarks = _remarks(rows)
    if failed := next((row for row in rows if row["status"] != Status.OK), None):
        reason = f"in run {failed['run']}: {failed['reason'] or failed['status']}"
        pooled |= {"status": failed["status"], "reason": reason, "frames_scored": 0}
        judgement = Judgement(obstacle=f"the instance failed: {failed['status']}", remarks=remarks)
    else:
        tally = pool(part.arrays("tally") for part in parts)
        obstacle = (
            first["unscored"].get(TASKS[first["task"]].main_metric) if first["task"] else None
        )
        judgement = Judgement(tally, obstacle=obstacle, remarks=remarks)
    if first["task"]:
        pooled |= figures_of(SCORERS[first["task"]], judgement)._asdict()
    return pooled


def _remarks(rows: Sequence[Row]) -> dict[str, str]:
    """Each kind of remark as the first run has it, and the runs that added nothing to the score."""
    said = defaultdict(list)
    for row in rows:
        for key, text in row["unscored"].items():
            if key not in row["metrics"] and key not in row["robustness"]:
                said[key].append(f"in run {row['run']}: {text}")
        if row["status"] == Status.OK and row["task"] and not row["frames_scored"]:
            reason = row["unscored"][TASKS[row["task"]].main_metric]
            said["runs_not_scored"].append(f"in run {row['run']}: {reason}")
    return {
        key: texts[0] + (f" (one of {len(texts)} such runs)" if len(texts) > 1 else "")
        for key, texts in said.items()
    }
