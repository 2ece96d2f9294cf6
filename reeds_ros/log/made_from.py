"""Ties computed truth to the calibration that it was computed with."""

from collections.abc import Iterable

import numpy as np

from reeds_ros.log.calibration import Calibration
from reeds_ros.log.run import Run
from reeds_ros.log.run_files import read_calibration
from reeds_ros.log.versions import version_hash, versions
from reeds_ros.truth.records import MadeFrom


def made_from(run: Run, streams: Iterable[str]) -> MadeFrom:
    """With the calibration that the run was opened with. A plain bag has none to name."""
    assert run.calibration_hash is not None
    return MadeFrom(tuple(dict.fromkeys(streams)), run._calibrations[-1].name, run.calibration_hash)


def outdated_text(run: Run, made: MadeFrom | None, body_frame: str) -> str | None:
    """Says so, if a mount, a lens or a time offset that the truth rests on has changed since."""
    if made is None or made.calibration_hash == run.calibration_hash:
        return None
    changed = list(made.streams)
    for version in versions(run.path / "calibration"):
        if version_hash(version) == made.calibration_hash:
            then = read_calibration(version)
            changed = [each for each in made.streams if _differs(run, then, each, body_frame)]
    if not changed:
        return None
    return f"calibration {made.calibration}, and that of {', '.join(changed)} has changed since"


def _differs(run: Run, then: Calibration, topic: str, body_frame: str) -> bool:
    now = run.calibration
    if then.cameras.get(topic) != now.cameras.get(topic):
        return True
    if then.time_offsets_ns.get(topic, 0) != now.time_offsets_ns.get(topic, 0):
        return True
    if topic not in run.streams:
        return False
    before, after = (each.transform(body_frame, run.frame_id(topic)) for each in (then, now))
    if before is None or after is None:
        return before is not after
    return not np.allclose(before, after, rtol=0, atol=1e-9)
