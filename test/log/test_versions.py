import hashlib
import shutil
import subprocess

import numpy as np
import pytest
from log_fixtures import TOPIC, calibration, truth, write_run

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.calibration import camera_info_topic
from reeds_ros.log.run_writer import add_calibration, add_truth, create_run


@pytest.fixture
def path(tmp_path):
    return write_run(tmp_path / "run", numbers=[0])


def shifted(x_m):
    matrix = np.eye(4)
    matrix[0, 3] = x_m
    return matrix


def copied_by_hand(path):
    folder = shutil.copytree(path / "calibration/0001", path / "calibration/0002")
    (folder / "SHA256SUMS").unlink()
    return folder / "calibration.yaml"


def test_a_new_version_changes_only_its_own_hash(path):
    first = open_run(path)
    add_truth(path, truth(x_m=5.0))
    second = open_run(path)
    add_calibration(path, Calibration(calibration().cameras))
    third = open_run(path)
    assert first.revision == second.revision == third.revision
    assert first.truth_hash != second.truth_hash == third.truth_hash
    assert first.calibration_hash == second.calibration_hash != third.calibration_hash
    assert [r.truth().poses.trajectory.world_from_body[1, 0, 3] for r in (first, second)] == [0, 5]
    assert [len(r.calibration.transforms) for r in (second, third)] == [1, 0]


def test_equal_versions_have_equal_hashes_however_they_were_made(path):
    first = open_run(path)
    add_truth(path, truth())
    copied_by_hand(path)
    second = open_run(path)
    assert (first.truth_hash, first.calibration_hash) == (
        second.truth_hash,
        second.calibration_hash,
    )


def test_sha256sum_checks_a_version_and_names_it(path, program):
    folder = path / "truth/0001"
    subprocess.run([program("sha256sum"), "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    digest = hashlib.sha256((folder / "SHA256SUMS").read_bytes()).hexdigest()
    assert open_run(path).truth_hash == digest[:32]


def test_a_changed_version_is_an_error(path):
    file = path / "calibration/0001/calibration.yaml"
    file.write_text(file.read_text().replace("50.0", "60.0"))
    with pytest.raises(DataError, match=r"calibration\.yaml: .*changed.*next number"):
        _ = open_run(path).calibration
    lost = next(file for file in (path / "truth/0001").iterdir() if file.name != "SHA256SUMS")
    lost.unlink()
    with pytest.raises(DataError, match=f"{lost.name}: the file is missing"):
        open_run(path).truth()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k: [50.0, ", "k: [", "key cameras./bow/image.k: .*9 items"),
        ("k: [50.0", "k: [.nan", "key cameras./bow/image.k.0: .*finite"),
        ("width", "wdith", "key cameras./bow/image.width"),
        ("[-1.0", "[-3.0", "key transforms: .*not a rigid"),
        ("- [0.0, 0.0, 0.0, 1.0]", "- [2.0, 0.5, 3.0, 1.0]", "key transforms: .*not a rigid"),
    ],
)
def test_a_mistake_in_a_calibration_is_placed(path, old, new, message):
    file = copied_by_hand(path)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        _ = open_run(path).calibration


def test_calibration_is_stored_exactly(path):
    stored = open_run(path).calibration
    assert stored.cameras[TOPIC] == calibration().cameras[TOPIC]
    assert stored.tf_static() == calibration().tf_static()


def test_a_run_without_truth_has_an_empty_one(tmp_path):
    with create_run(tmp_path / "run"):
        pass
    run = open_run(tmp_path / "run")
    assert (run.truth_hash, run.truth().poses, run.truth().boxes_2d) == (None, None, {})


def test_transforms_chain_through_the_tree():
    tree = Calibration(
        transforms=[*calibration().transforms, Transform("base_link", "mast", shifted(5))]
    )
    # A metre ahead of the camera, which is at (2, 0.5, 3) and looks along x.
    assert tree.transform("mast", "bow_optical") @ [0, 0, 1, 1] == pytest.approx([-2, 0.5, 3, 1])
    assert tree.transform("mast", "elsewhere") is None
    assert np.array_equal(tree.transform("elsewhere", "elsewhere"), np.eye(4))


@pytest.mark.parametrize(
    ("pairs", "message"), [(["ab", "ba"], "loop"), (["ac", "bc"], "two parents")]
)
def test_transforms_must_form_a_tree(pairs, message):
    with pytest.raises(UsageError, match=message):
        Calibration(transforms=[Transform(parent, child, shifted(1)) for parent, child in pairs])


def test_camera_info_lies_beside_the_image():
    images = ["/bow/image", "/bow/image_raw/compressed", "/image", "image", "/compressed"]
    assert [camera_info_topic(topic) for topic in images] == [
        *["/bow/camera_info"] * 2,
        *["/camera_info", "camera_info", "/camera_info"],
    ]
