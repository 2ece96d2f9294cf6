"""ROS's camera calibration YAML, as camera_calibration writes and camera_info_manager reads it."""

import re
from pathlib import Path
from typing import Self

import numpy as np
import yaml
from pydantic import BaseModel, FiniteFloat, PositiveInt, model_validator

from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.poses import is_rigid
from reeds_ros.log.documents import check_yaml, read_text, validated, yaml_errors, yaml_text
from reeds_ros.log.written_files import MAX_WRITTEN_VALUES

_MODELS = {8: "rational_polynomial", 12: "rational_polynomial", 14: "rational_polynomial"}


class _Matrix(BaseModel):
    rows: int
    cols: int
    data: tuple[FiniteFloat, ...]

    @model_validator(mode="after")
    def _is_filled(self) -> Self:
        if len(self.data) != self.rows * self.cols:
            raise ValueError(f"it is {self.rows} by {self.cols}, but has {len(self.data)} numbers")
        return self


class _CameraFile(BaseModel):
    image_width: PositiveInt
    image_height: PositiveInt
    camera_matrix: _Matrix
    distortion_model: str = ""
    camera_model: str = ""  # as one release of camera_calibration called it
    distortion_coefficients: _Matrix
    rectification_matrix: _Matrix | None = None
    projection_matrix: _Matrix | None = None


def camera_file_text(camera: Camera, name: str, **more: str) -> str:
    """`more` are keys of our own, which ROS ignores."""

    def matrix(rows: int, values: tuple[float, ...]) -> dict[str, object]:
        return {"rows": rows, "cols": len(values) // rows, "data": [float(x) for x in values]}

    content = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": name,
        "camera_matrix": matrix(3, camera.k),
        "distortion_model": camera.distortion_model or "plumb_bob",
        "distortion_coefficients": matrix(1, camera.d or (0.0,) * 5),
        "rectification_matrix": matrix(3, camera.r),
        "projection_matrix": matrix(3, camera.p),
    }
    return yaml_text({**content, **more}, compact=True)


def read_camera_file(path: Path, frame_id: str) -> Camera:
    """Also what OpenCV's calibration sample writes, which has no R and P. Raises DataError."""
    text = re.sub(r"\A%YAML:.*", "", read_text(path))  # OpenCV's first line is not YAML
    with yaml_errors(path):
        check_yaml(path, yaml.parse(text, yaml.BaseLoader), MAX_WRITTEN_VALUES)
        # This loader makes nothing but text, so it passes over OpenCV's tags, and leaves 1e-05 and
        # -.5 to the model: YAML 1.1 does not take them for numbers.
        content = yaml.load(text, yaml.BaseLoader)
    file = validated(path, content, _CameraFile)
    for key, count in (("camera", 9), ("rectification", 9), ("projection", 12)):
        if (matrix := getattr(file, f"{key}_matrix")) and len(matrix.data) != count:
            raise DataError(path, f"it should be 3 by {count // 3}", place=f"key {key}_matrix")
    k, d = file.camera_matrix.data, file.distortion_coefficients.data
    r, p = (
        each.data if each else () for each in (file.rectification_matrix, file.projection_matrix)
    )
    r, p = r if any(r) else Camera.r, p if any(p) else (*k[:3], 0.0, *k[3:6], 0.0, *k[6:], 0.0)
    for key, values in (("camera", k), ("projection", p[:3] + p[4:7] + p[8:11])):
        if not (values[0] > 0 and values[4] > 0 and values[6:] == (0, 0, 1)):
            cause = "it should have focal lengths above zero, and a last row that starts 0, 0, 1"
            raise DataError(path, cause, place=f"key {key}_matrix")
    turn = np.eye(4)
    turn[:3, :3] = np.reshape(r, (3, 3))
    if not is_rigid(turn[np.newaxis])[0]:
        raise DataError(path, "it is not a rotation", place="key rectification_matrix")
    model = file.distortion_model or file.camera_model or _MODELS.get(len(d), "plumb_bob")
    return Camera(frame_id, file.image_width, file.image_height, k, d, r, p, model)
