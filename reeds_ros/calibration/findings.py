"""What a calibration found and how sure it is, stored beside the version that it made."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry.poses import angles_deg, lengths_m
from reeds_ros.log import Calibration, Run
from reeds_ros.log.documents import read_yaml, yaml_text
from reeds_ros.log.run_files import write_calibration
from reeds_ros.log.versions import new_version, versions

FINDINGS_FILE = "findings.yaml"


class UndeterminedError(ReedsError):
    """The data cannot tell a quantity. The message names it, and what to do on the water."""

    def __init__(self, *causes: str) -> None:
        super().__init__("\n".join([*causes, "The calibration stays as it was."]))


class Estimate(BaseModel):
    """`deviation` is one standard deviation. `before` is None if the quantity had no value."""

    value: FiniteFloat
    deviation: FiniteFloat
    before: FiniteFloat | None = None


class SensorFindings(BaseModel):
    """Keys end in their unit. `kept` says why each quantity that was not found stays as it was.

    `taken` tells of each that was replaced with one from elsewhere.
    """

    estimates: dict[str, Estimate] = {}
    residuals: dict[str, int | FiniteFloat] = {}
    kept: dict[str, str] = {}
    taken: dict[str, str] = {}


class Findings(BaseModel):
    """`method` is the word after `reeds calibrate`, `run` the id of the data. By topic."""

    format: Literal[1] = 1
    method: str
    run: str
    sensors: dict[str, SensorFindings]


def move_text(before: Calibration, after: Calibration, anchor: str, frame: str) -> str | None:
    """How that frame's mount differs, if it does."""
    old, new = (each.transform(anchor, frame) for each in (before, after))
    if new is None or old is None:
        return None if new is None else "it had none"
    change = np.array([np.linalg.solve(old, new)], np.float64)
    shift_cm, turn_deg = 100 * lengths_m(change)[0], angles_deg(change)[0]
    is_same = max(shift_cm, turn_deg) < 1e-5
    return None if is_same else f"moved by {shift_cm:.1f} cm and turned by {turn_deg:.2f}°"


def check_versioned(run: Run) -> None:
    """To be called before the work, which may be long."""
    if run.revision is None:
        raise UsageError(f"{run.path} is a plain bag, which holds no versions of its calibration")


def append(run: Run, calibration: Calibration, findings: Findings) -> Path:
    """Gives the folder of the new version."""
    with new_version(run.path / "calibration") as folder:
        write_calibration(folder, calibration)
        text = yaml_text(findings.model_dump(), compact=True)
        (folder / FINDINGS_FILE).write_text(text, encoding="utf-8")
    return versions(run.path / "calibration")[-1]


def read_findings(version: Path) -> Findings | None:
    """None for a version that nothing computed, such as a run's first."""
    path = version / FINDINGS_FILE
    return read_yaml(path, Findings) if path.exists() else None
