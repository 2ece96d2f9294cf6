"""Runs an evaluation's passes, in turn on this machine or side by side on a cluster."""

import logging
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from pathlib import Path

from reeds_ros.evaluation.estimate import Estimate
from reeds_ros.evaluation.ledger import Ledger, System
from reeds_ros.evaluation.local_pass import LocalPass
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring.system import hardware_of, system
from reeds_ros.scoring.work_files import ScoredRun, work_folder

_MOST_AT_ONCE = 64
_Passes = Generator[tuple[int, System], None, None]


def run_passes(
    plans: Sequence[Plan],
    out: Path,
    ray: str | None,
    progress: Callable[[float], None],
    after_first: Callable[[], None] = lambda: None,
    durations_s: Sequence[float] | None = None,
) -> System:
    """Those that `out` does not hold as finished. Gives the `system` that measured the first."""
    ledger, estimate = Ledger(out), Estimate(out, sees_outputs=ray is None)
    finished = ledger.finished
    shares = [float(number in finished) for number in range(len(plans))]
    weights = durations_s or [1.0] * len(plans)

    def note(number: int, share: float) -> None:
        shares[number] = share
        whole = sum(each * weight for each, weight in zip(shares, weights, strict=True))
        progress(whole / sum(weights))
        estimate.note(whole / sum(weights), is_under_way=share > 0)

    due = {number: plan for number, plan in enumerate(plans) if number not in finished}
    with closing(passes_of(due, out, ray, note)) as passes:
        for number, measured_on in passes:
            ledger.finish(number, measured_on)
            note(number, 1.0)
            if number == 0:
                after_first()
    for number, measured_on in (finished := ledger.finished).items():
        if hardware_of(measured_on) != hardware_of(finished[0]):
            _note_other_hardware(work_folder(out) / str(number), hardware_of(measured_on))
    return finished[0]


def passes_of(
    plans: dict[int, Plan], out: Path, ray: str | None, note: Callable[[int, float], None]
) -> _Passes:
    """Runs them, and yields each one's number as it ends."""
    return _here(plans, out, note) if ray is None else _on_cluster(ray, plans, out, note)


def _here(plans: dict[int, Plan], out: Path, note: Callable[[int, float], None]) -> _Passes:
    for number, plan in plans.items():
        LocalPass(plan, number, out).run(partial(note, number))
        yield number, system()


def _on_cluster(
    address: str, plans: dict[int, Plan], out: Path, note: Callable[[int, float], None]
) -> _Passes:
    from reeds_ros.evaluation.cluster import connected

    with connected(address) as cluster, ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
        futures = {
            threads.submit(cluster.run, plan, number, out, partial(note, number)): number
            for number, plan in plans.items()
        }
        try:
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            cluster.give_up()


def _note_other_hardware(folder: Path, hardware: str) -> None:
    scored, said = ScoredRun.load(folder), f"its times were taken on other hardware: {hardware}"
    if said not in scored.entry["warnings"]:
        scored.entry["warnings"].append(said)
        scored.save(folder)
    logging.getLogger("reeds").warning("%s: %s", scored.entry["id"], said)
