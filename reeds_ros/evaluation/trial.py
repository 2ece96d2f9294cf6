"""Before a long evaluation, replays a little of it, and says what the whole will take."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import NamedTuple

from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.estimate import LONG_S, disk_words, duration_words, used_bytes
from reeds_ros.evaluation.passes import passes_of
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring.work_files import ScoredRun, work_folder

LONG_RUNS_S = 600.0

_FIRST_SPAN_S = 1.0  # every whole rate has its share of it
_MOST_SPAN_S, _ENOUGH_REPLAY_S = 30, 15.0


class _Sample(NamedTuple):
    span_s: float
    replay_s: float
    whole_s: float
    size_bytes: int
    failed: int


def tell_needs(
    plans: Sequence[Plan], due_s: Mapping[int, float], out: Path, ray: str | None
) -> None:
    """`due_s` has the length of each run that is still to be replayed, by its number."""
    if sum(due_s.values()) < LONG_RUNS_S:
        return
    number = max(due_s, key=due_s.__getitem__)
    if plans[number].from_topics or due_s[number] < 2 * _FIRST_SPAN_S:
        return
    # The pass itself will meet the same fault, and keep its logs.
    with suppress(ReedsError):
        short = _sample(plans[number], due_s[number], _FIRST_SPAN_S, ray)
        span_s = min(max(2, round(_ENOUGH_REPLAY_S / short.replay_s)), _MOST_SPAN_S, due_s[number])
        if _rough_s(short, due_s) >= LONG_S:
            _tell(short, _sample(plans[number], due_s[number], span_s, ray), due_s, out, ray)


def _sample(plan: Plan, length_s: float, span_s: float, ray: str | None) -> _Sample:
    """From the middle, since sensors start one after the other."""
    start_s = plan.start_s + (length_s - span_s) // 2
    with TemporaryDirectory(prefix="reeds-trial-") as name:
        (folder := Path(name)).joinpath("logs").mkdir()
        began_s, part = monotonic(), replace(plan, start_s=start_s, end_s=start_s + span_s)
        with closing(passes_of({0: part}, folder, ray, lambda *_: None)) as passes:
            next(passes)
        whole_s, scored = monotonic() - began_s, ScoredRun.load(work_folder(folder) / "0")
        failed = sum(bool(each.row["reason"]) for each in scored.instances)
        return _Sample(span_s, scored.entry["replay_s"], whole_s, used_bytes(folder), failed)


def _rough_s(sample: _Sample, due_s: Mapping[int, float]) -> float:
    fixed_s = sample.whole_s - sample.replay_s
    return len(due_s) * fixed_s + sum(due_s.values()) * sample.replay_s / sample.span_s


def _tell(
    short: _Sample, long: _Sample, due_s: Mapping[int, float], out: Path, ray: str | None
) -> None:
    """What both samples cost alike, such as warming up, is paid once for each run."""
    times = sum(each - long.span_s for each in due_s.values()) / (long.span_s - short.span_s)
    time_s = len(due_s) * long.whole_s + times * (long.replay_s - short.replay_s)
    size_bytes = len(due_s) * long.size_bytes + times * max(0, long.size_bytes - short.size_bytes)
    if long.replay_s <= short.replay_s:  # the first was slowed by something else
        time_s = _rough_s(long, due_s)
    said = f"By a trial of {long.span_s:g} s, this takes {duration_words(time_s)}"
    said += " on one node" * (ray is not None) + f", and {disk_words(size_bytes, out)}"
    said += f"; it leaves out the instances that failed there: {long.failed}" * bool(long.failed)
    logging.getLogger("reeds").warning("%s", said)
