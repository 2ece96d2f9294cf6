"""Sets the summaries of several evaluations side by side. The first is the reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row
from reeds_ros.tasks import TASKS, Status

Result = Mapping[str, Any]

# Scores repeat exactly on one machine; on another, the last digits may not.
_ROUNDING = 1e-9
_SAME_DATA = {
    "revision": "recording",
    "calibration": "calibration",
    "truth": "truth",
    "start_s": "start",
    "end_s": "end",
}


@dataclass(frozen=True)
class Tolerances:
    """In percent of the reference. With no `time_percent`, time is shown and not judged."""

    score_percent: float = 0.0
    time_percent: float | None = None


def compare(results: Sequence[Result], tolerances: Tolerances) -> dict[str, Any]:
    """`rows` has an entry for each instance, with a figure or None for each of the results."""
    summaries = [{_key(row): row for row in result["summary"]} for result in results]
    rows = []
    for key in dict.fromkeys(key for summary in summaries for key in summary):
        found = [summary.get(key) for summary in summaries]
        reference = found[0]
        task = next((row["task"] for row in found if row and row["task"]), None)
        rows.append(
            {
                "algorithm": key[0],
                "task": task,
                "preset": key[1],
                "metric": TASKS[task].main_metric if task in TASKS else None,
                "results": [row and _figures(row) for row in found],
                "regressions": [
                    list(_regressions(reference, row, tolerances)) if reference and number else []
                    for number, row in enumerate(found)
                ],
            }
        )
    presets = list(dict.fromkeys(row["preset"] for row in rows))
    rows.sort(key=lambda row: (row["task"] or "", presets.index(row["preset"])))
    return {"differences": [list(_differences(results[0], each)) for each in results], "rows": rows}


def _key(row: Row) -> tuple[str, str | None]:
    return row["algorithm"], row["preset"]


def _figures(row: Row) -> Row:
    return {
        "status": row["status"],
        "value": _value(row),
        "interval": (row.get("accuracy") or {}).get("interval"),
        "metrics": row["metrics"],
        "mean_ms": row["cost"].get("mean_ms"),
    }


def _value(row: Row) -> float | None:
    task = TASKS.get(row["task"])
    value: float | None = row["metrics"].get(task.main_metric) if task else None
    return value


def _differences(reference: Result, other: Result) -> Iterator[str]:
    """Why their scores are not of the same thing."""
    ours, theirs = ({run["id"]: run for run in each["runs"]} for each in (reference, other))
    if apart := sorted(ours.keys() ^ theirs.keys()):
        yield f"only one of them has the run {apart[0]}" + (" and others" if apart[1:] else "")
    for key, noun in _SAME_DATA.items():
        if ids := [i for i in ours if i in theirs and ours[i].get(key) != theirs[i].get(key)]:
            yield f"the {noun} of the run {ids[0]} differs" + (", among others" if ids[1:] else "")
    olds = {_key(row): row for row in reference["summary"]}
    for new in other["summary"]:
        old = olds.get(_key(new), new)
        if _is_thinned(old) != _is_thinned(new) and old["frames_scored"] != new["frames_scored"]:
            yield f"only one of them scored {new['algorithm']} on whole seconds alone; rescore both"
            return


def _is_thinned(row: Row) -> bool:
    return "whole_seconds" in row["unscored"]


def _regressions(old: Row, new: Row | None, tolerances: Tolerances) -> Iterator[str]:
    if old["status"] != Status.OK:
        return
    if new is None:
        yield "it is missing"
    elif new["status"] != Status.OK:
        yield f"{new['status']}: {new['reason']}"
    elif old["task"] != new["task"]:
        yield f"it was scored as {new['task']}, not as {old['task']}"
    elif changes := _changed_options(old, new):
        yield f"it was scored with other options: {', '.join(changes)}"
    else:
        yield from _worse_score(old, new, tolerances.score_percent)
        was_ms, now_ms = old["cost"].get("mean_ms"), new["cost"].get("mean_ms")
        if (percent := tolerances.time_percent) is not None and was_ms is not None:
            if now_ms is None:
                yield "its time was not measured"
            elif now_ms > was_ms * (1 + percent / 100):
                yield f"its time per frame rose from {was_ms:.4g} to {now_ms:.4g} ms"


def _changed_options(old: Row, new: Row) -> list[str]:
    """An option that one's release did not yet have counts as its default."""
    known = SCORERS[old["task"]].OPTIONS if old["task"] in TASKS else {}
    defaults = {name: option.default for name, option in known.items()}
    was, now = (defaults | row["options"] for row in (old, new))
    return [
        f"{name} is {now.get(name, 'unset')} and was {was.get(name, 'unset')}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]


def _worse_score(old: Row, new: Row, percent: float) -> Iterator[str]:
    if (was := _value(old)) is None:
        return
    task = TASKS[old["task"]]
    if (now := _value(new)) is None:
        yield f"it has no {task.main_metric}: {new['unscored'].get(task.main_metric)}"
        return
    if new["partial"] and not old["partial"]:
        yield "it now answers too few of the frames"
    loss = was - now if task.higher_is_better else now - was
    if loss > abs(was) * percent / 100 + _ROUNDING * max(1, abs(was)):
        change = "fell" if task.higher_is_better else "rose"
        yield f"{task.main_metric} {change} from {was:.6g} to {now:.6g}"
