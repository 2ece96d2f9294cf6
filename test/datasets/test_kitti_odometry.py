import json
import shutil

import cv2
import numpy as np
import pytest
from log_fixtures import reeds

from reeds_ros.log import open_run

LEFT, RIGHT = "/camera/image", "/camera_right/image"
START_NS = 10**18


def projection(x_m):
    return f"7.0e+02 0 20 {-700 * x_m} 0 7.0e+02 10 0 0 0 1 0"


@pytest.fixture
def sequence(tmp_path):
    """Made-up data in the official layout."""
    folder = tmp_path / "dataset/sequences/04"
    for camera in (0, 1):
        (folder / f"image_{camera}").mkdir(parents=True)
        for number in range(3):
            pixels = np.full((24, 40), 10 * camera + number, np.uint8)
            cv2.imwrite(str(folder / f"image_{camera}/{number:06}.png"), pixels)
    rows = [f"P{number}: {projection(x_m)}" for number, x_m in enumerate([0, 0.5, -0.06, 0.48])]
    (folder / "calib.txt").write_text("\n".join([*rows, "Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n"]))
    (folder / "times.txt").write_text("0.000000e+00\n1.044989e-01\n2.077935e-01\n")
    (tmp_path / "dataset/poses").mkdir()
    poses = "".join(f"1 0 0 0 0 1 0 0 0 0 1 {z_m}\n" for z_m in range(3))
    (tmp_path / "dataset/poses/04.txt").write_text(poses)
    return folder


@pytest.fixture
def imported(tmp_path, capsys):
    def run(source, *options, name="run"):
        code, _, err = reeds(capsys, "import", "kitti-odometry", source, tmp_path / name, *options)
        assert (code, err) == (0, "")
        return open_run(tmp_path / name)

    return run


def test_the_real_sequence(data, imported, capsys):
    source = data / "camera_kitti_06"
    run = imported(source)
    assert run.roles == {"camera": LEFT}
    stored = [run.deserialize(message).data.tobytes() for message in run.messages([LEFT])]
    assert stored == [path.read_bytes() for path in sorted((source / "image_0").iterdir())]
    stamps_ns = np.array(list(run.stamps(LEFT)))
    np.testing.assert_allclose((stamps_ns - START_NS) / 1e9, np.loadtxt(source / "times.txt"))
    camera, poses = run.calibration.cameras[LEFT], run.truth().poses
    assert (camera.width, camera.height, camera.frame_id) == (1226, 370, poses.frame_id)
    assert camera.p == tuple(np.loadtxt(source / "calib.txt")[0])
    assert np.array_equal(poses.trajectory.stamps_ns, stamps_ns)
    steps_m = np.linalg.norm(np.diff(poses.trajectory.world_from_body[:, :3, 3], axis=0), axis=1)
    expected = json.loads((source / "expected.json").read_text())
    assert steps_m.sum() == pytest.approx(expected["path_length_m"])
    assert reeds(capsys, "verify", run.path)[0] == 0


def test_the_official_layout_gives_a_stereo_pair_with_truth(sequence, imported):
    run = imported(sequence)
    assert run.roles == {"camera": LEFT, "left": LEFT, "right": RIGHT}
    assert list(run.stamps(RIGHT)) == [START_NS + ns for ns in (0, 104_498_900, 207_793_500)]
    assert [pixels[0, 0] for _, pixels in run.frames(RIGHT)] == [10, 11, 12]
    left, right = (run.calibration.cameras[topic] for topic in (LEFT, RIGHT))
    assert (left.p[3], right.p[3]) == (0, -350)
    assert run.calibration.transform(left.frame_id, right.frame_id)[:3, 3].tolist() == [0.5, 0, 0]
    assert run.truth().poses.trajectory.world_from_body[:, 2, 3].tolist() == [0, 1, 2]


def test_the_colour_pair_is_placed_against_the_camera_of_the_poses(sequence, imported):
    for camera in (0, 1):
        (sequence / f"image_{camera}").rename(sequence / f"image_{camera + 2}")
    run = imported(sequence)
    left, right = (run.calibration.cameras[topic] for topic in (LEFT, RIGHT))
    assert (left.p[3], right.p[3]) == pytest.approx((0, -700 * 0.54))
    found = run.calibration.transform(run.truth().poses.frame_id, left.frame_id)
    assert found[0, 3] == pytest.approx(-0.06)


def test_poses_may_be_elsewhere_or_absent_and_times_may_be_a_rate(sequence, imported, tmp_path):
    poses = shutil.move(tmp_path / "dataset/poses/04.txt", tmp_path / "mine.txt")
    assert imported(sequence, name="none").truth_hash is None
    (sequence / "times.txt").unlink()
    run = imported(sequence, "--poses", poses, "--rate-hz", "4")
    assert run.truth().poses.trajectory.stamps_ns[-1] == START_NS + 500_000_000


def test_an_import_repeats_exactly_however_the_text_was_saved(sequence, imported):
    def names(run):
        return run.id, run.revision, run.calibration_hash, run.truth_hash

    first = names(imported(sequence, name="first"))
    for file in (sequence / "calib.txt", sequence / "times.txt"):
        content = file.read_text().replace(" ", "\t").replace("\n", " \n\n")
        file.write_text(f"\ufeff# saved again\n{content}", newline="\r\n")
    (sequence / "image_0/._000000.png").write_text("left by another system")
    assert names(imported(sequence, name="second")) == first


def edit(name, old, new):
    return lambda folder: (folder / name).write_text((folder / name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "image_0/000001.png").unlink(), "000001.png: the image is missing"),
        (lambda f: (f / "image_0/000002.png").unlink(), "times.txt: has 3 times, but"),
        (lambda f: (f / "image_1/000002.png").unlink(), "image_1: has 2 images, but"),
        (
            lambda f: (f / "image_1/000002.png").write_text("x"),
            "000002.png: the picture is neither",
        ),
        (
            lambda f: cv2.imwrite(str(f / "image_1/000002.png"), np.zeros((9, 9), np.uint8)),
            "000002.png: is 9x9 8-bit mono, but 000000.png is 40x24",
        ),
        (lambda f: (f / "calib.txt").unlink(), "calib.txt: No such file"),
        (lambda f: shutil.rmtree(f / "image_0"), "has no image_0"),
        (edit("calib.txt", "P1", "P9"), "calib.txt: has no row P1"),
        (edit("calib.txt", "P1", "P0"), "calib.txt, line 2: P0 is given twice"),
        (edit("calib.txt", " 20 ", " "), "calib.txt, line 1: P0 has 11 numbers"),
        (edit("calib.txt", " 20 ", " nan "), "calib.txt, line 1: 'nan' is not a number"),
        (edit("calib.txt", "7.0e+02", "0"), "line 1: P0 is not a rectified camera's"),
        (edit("times.txt", "2.077935e-01", "0.1"), "times.txt, line 3: 0.1 s is not later"),
        (edit("times.txt", "2.077935e-01", "0,2"), "times.txt, line 3: expected one time"),
        (edit("times.txt", "2.077935e-01", "2e18"), "line 3: 2E+18 is too late"),
        (edit("../../poses/04.txt", "1 0 0 0 0 1 0 0 0 0 1 2\n", ""), "04.txt: has 2 poses, but"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(sequence, tmp_path, capsys, damage, message):
    damage(sequence)
    code, _, err = reeds(capsys, "import", "kitti-odometry", sequence, tmp_path / "run")
    assert code == 1
    assert message in err
    assert list(tmp_path.iterdir()) == [tmp_path / "dataset"]
