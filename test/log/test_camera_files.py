"""ROS's camera calibration YAML."""

from dataclasses import replace

import pytest

from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.log.camera_files import camera_file_text, read_camera_file

CAMERA = replace(
    Camera.pinhole("bow", (64, 48), (50.0, 51.0), (31.5, 23.5), 0.5), d=(-0.5, 0.1, 1e-05, 0.0, 0.0)
)
TEXT = camera_file_text(CAMERA, "bow")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("", ""),
        ("1.0e-05", "1e-05"),
        ("-0.5, ", "-.5,\n         "),
        (".0,", ".   ,"),
        ("distortion_model: plumb_bob\n", ""),
        ("distortion_model", "camera_model"),
        ("camera_name: bow", "camera_name: 00123"),
        ("image_width", "%YAML:1.0\n---\nimage_width"),
    ],
)
def test_it_reads_the_spellings_of_other_writers(tmp_path, ours, theirs):
    assert ours in TEXT
    (path := tmp_path / "bow.yaml").write_text(TEXT.replace(ours, theirs))
    assert read_camera_file(path, "bow") == CAMERA


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("[50.0, 0.0, 31.5, 0.0,", "[50.0, 31.5, 0.0,", "key camera_matrix: .*has 8 numbers"),
        ("[50.0, 0.0, 31.5, 0.0,", "[0.0, 0.0, 31.5, 0.0,", "key camera_matrix: .*focal"),
        ("[1.0, 0.0", "[2.0, 0.0", "key rectification_matrix: it is not a rotation"),
        ("-0.5", ".nan", "key distortion_coefficients.data.0"),
        ("image_height", "height", "key image_height"),
        ("]\nrect", "\nrect", "line 13: is not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, right, wrong, fault):
    (path := tmp_path / "bow.yaml").write_text(TEXT.replace(right, wrong))
    with pytest.raises(DataError, match=f"bow.yaml, {fault}"):
        read_camera_file(path, "bow")
