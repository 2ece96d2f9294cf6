"""A run's two YAML files: run.yaml, and calibration.yaml in each version of the calibration."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.vignette import TERMS, Vignette
from reeds_ros.log.calibration import Calibration, Transform
from reeds_ros.log.documents import FORMAT, read_yaml, yaml_text

RUN_FILE = "run.yaml"
CALIBRATION_FILE = "calibration.yaml"
# A run's `privacy`. Only of a private one may no pixel be handed out.
PRIVATE, DEMONSTRATION, PUBLIC = "private", "demonstration", "public"
BAG_NAME = r"^\w[\w.-]*$"


class Rig(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    roles: dict[str, str]


class RunFile(BaseModel):
    """`bags` must all be there. A run that `hosts` recorded lists its bags in their parts."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    format: Literal[1]
    id: str = Field(min_length=1)
    rig: Rig
    simulated: bool
    privacy: str
    hosts: list[Annotated[str, Field(pattern=BAG_NAME)]] = []
    bags: list[Annotated[str, Field(pattern=BAG_NAME)]]


_Nine = Annotated[tuple[FiniteFloat, ...], Field(min_length=9, max_length=9)]
_Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
_Coefficients = Annotated[
    tuple[Annotated[float, Field(ge=-50, le=50)], ...],
    Field(min_length=len(TERMS), max_length=len(TERMS)),
]


class _Camera(BaseModel):
    frame_id: str
    width: PositiveInt
    height: PositiveInt
    k: _Nine
    d: tuple[FiniteFloat, ...]
    r: _Nine
    p: Annotated[tuple[FiniteFloat, ...], Field(min_length=12, max_length=12)]
    distortion_model: str


class _Transform(BaseModel):
    parent: str
    child: str
    parent_from_child: tuple[_Row, _Row, _Row, _Row]


class _CalibrationFile(BaseModel):
    format: Literal[1]
    cameras: dict[str, _Camera]
    transforms: list[_Transform] = Field(max_length=1000)
    time_offsets_ns: dict[str, Annotated[int, Field(ge=-(10**10), le=10**10)]] = {}
    vignettes: dict[str, _Coefficients] = {}


def write_run_file(folder: Path, content: RunFile) -> None:
    (folder / RUN_FILE).write_text(yaml_text(content.model_dump()), encoding="utf-8")


def write_calibration(folder: Path, calibration: Calibration) -> None:
    (folder / CALIBRATION_FILE).write_text(calibration_text(calibration), encoding="utf-8")


def calibration_text(calibration: Calibration) -> str:
    content = {
        "format": FORMAT,
        "cameras": {topic: asdict(c) for topic, c in sorted(calibration.cameras.items())},
        "transforms": [
            {**asdict(each), "parent_from_child": each.parent_from_child.tolist()}
            for each in calibration.transforms
        ],
        "time_offsets_ns": dict(sorted(calibration.time_offsets_ns.items())),
        "vignettes": {topic: v.coefficients for topic, v in sorted(calibration.vignettes.items())},
    }
    plain = _CalibrationFile.model_validate(content).model_dump(mode="json", exclude_defaults=True)
    return yaml_text(plain, compact=True)


def read_calibration(folder: Path) -> Calibration:
    path = folder / CALIBRATION_FILE
    content = read_yaml(path, _CalibrationFile)
    try:
        return Calibration(
            {topic: Camera(**camera.model_dump()) for topic, camera in content.cameras.items()},
            [
                Transform(t.parent, t.child, np.array(t.parent_from_child))
                for t in content.transforms
            ],
            content.time_offsets_ns,
            {topic: Vignette(values) for topic, values in content.vignettes.items()},
        )
    except UsageError as error:
        raise DataError(path, str(error), place="key transforms") from error
