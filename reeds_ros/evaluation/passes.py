"""Runs an evaluation's passes, in turn on this machine or side by side on a cluster."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from reeds_ros.evaluation.local_pass import LocalPass
from reeds_ros.replay.plan import Plan
from reeds_ros.scoring.system import hardware_of
from reeds_ros.scoring.work_files import ScoredRun, work_folder

_MOST_AT_ONCE = 64


def run_passes(
    plans: Sequence[Plan],
    out: Path,
    ray: str | None,
    progress: Callable[[float], None],
    after_first: Callable[[], None] = lambda: None,
) -> dict[str, object] | None:
    """Gives the `system` that measured the first, if that is not this machine."""
    shares = [0.0] * len(plans)

    def note(number: int, share: float) -> None:
        shares[number] = share
        progress(sum(shares) / len(plans))

    if ray is None:
        for number, plan in enumerate(plans):
            LocalPass(plan, number, out).run(partial(note, number))
            note(number, 1.0)
            if number == 0:
                after_first()
        return None
    from reeds_ros.evaluation.cluster import connected

    with connected(ray) as cluster, ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
        futures = [
            threads.submit(cluster.run, plan, number, out, partial(note, number))
            for number, plan in enumerate(plans)
        ]
        try:
            for future in as_completed(futures):
                future.result()
                note(futures.index(future), 1.0)
        finally:
            cluster.give_up()
    after_first()
    systems = [future.result() for future in futures]
    for number, system in enumerate(systems):
        if hardware_of(system) != hardware_of(systems[0]):
            _note_other_hardware(work_folder(out) / str(number), hardware_of(system))
    return systems[0]


def _note_other_hardware(folder: Path, hardware: str) -> None:
    scored, said = ScoredRun.load(folder), f"its times were taken on other hardware: {hardware}"
    scored.entry["warnings"].append(said)
    scored.save(folder)
    logging.getLogger("reeds").warning("%s: %s", scored.entry["id"], said)
