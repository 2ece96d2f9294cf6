"""`--truth`, on bags that rosbags writes from real frames, with log times of reception."""

import json

import cv2
import numpy as np
import pytest
from foreign_bags import header, make, pose_message, static_transforms, write_bag
from log_fixtures import reeds
from scipy.spatial.transform import Rotation
from small_runs import Evaluation

from reeds_ros.datasets.image_files import START_NS
from reeds_ros.evaluation import evaluate

POSE, ODOMETRY = "geometry_msgs/msg/PoseStamped", "nav_msgs/msg/Odometry"
BASE_FROM_CAMERA = np.array([[0, 0, 1, 1.1], [-1, 0, 0, 0.3], [0, -1, 0, 1.7], [0, 0, 0, 1.0]])
FRAMES = 20


@pytest.fixture(scope="module")
def kitti(data, tmp_path_factory):
    """The first frames of KITTI 06, as a sequence's folder."""
    source, folder = data / "camera_kitti_06", tmp_path_factory.mktemp("kitti")
    (folder / "image_0").mkdir()
    for image in sorted((source / "image_0").iterdir())[:FRAMES]:
        (folder / "image_0" / image.name).symlink_to(image)
    for name in ("calib.txt", "times.txt", "poses.txt"):
        (folder / name).write_text("\n".join((source / name).read_text().split("\n")[:FRAMES]))
    return folder


@pytest.fixture(scope="module")
def imported(kitti, tmp_path_factory):
    from reeds_ros.datasets.kitti_odometry import import_kitti_odometry

    folder = tmp_path_factory.mktemp("imported")
    import_kitti_odometry(kitti, folder / "run")
    result = evaluate(folder / "run", "mono_odometry", out=folder / "out", presets="source@native")
    metrics = scored_metrics(result["results"][0])
    assert 0 < metrics["ate_rmse_m"] < 1
    return metrics


def scored_metrics(row):
    return {key: value for key, value in row["metrics"].items() if value is not None}


def stamped_poses(kitti):
    stamps_ns = [START_NS + round(each * 1e9) for each in np.loadtxt(kitti / "times.txt")]
    poses = np.tile(np.eye(4), (FRAMES, 1, 1))
    poses[:, :3] = np.loadtxt(kitti / "poses.txt").reshape(-1, 3, 4)
    return list(zip(stamps_ns, poses, strict=True))


def camera_rows(kitti, prefix="/cam0"):
    p, late = np.loadtxt(kitti / "calib.txt")[0], np.random.default_rng(0)
    whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    lens = ("plumb_bob", np.zeros(5), p.reshape(3, 4)[:, :3].ravel(), np.eye(3).ravel(), p, 0, 0)
    files = sorted((kitti / "image_0").iterdir())
    for (stamp_ns, _), file in zip(stamped_poses(kitti), files, strict=True):
        pixels, head = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), header(stamp_ns, "cam0")
        rows = np.pad(pixels, ((0, 0), (0, 6)))
        image = make(
            "sensor_msgs/Image", head, *pixels.shape, "mono8", 0, rows.shape[1], rows.ravel()
        )
        info = make("sensor_msgs/CameraInfo", head, *pixels.shape, *lens, whole)
        for name, message in (("image_raw", image), ("camera_info", info)):
            yield f"{prefix}/{name}", stamp_ns + int(late.uniform(20e6, 60e6)), message


def truth_rows(kitti, topic, type_name, camera_from_body):
    for stamp_ns, pose in stamped_poses(kitti):
        yield (
            topic,
            stamp_ns + 7 * 10**6,
            pose_message(type_name, stamp_ns, pose @ camera_from_body),
        )


def scored(capsys, bag, *options):
    words = ["--algorithm", "mono_odometry", "--preset", "source@native", "--json", *options]
    code, out, err = reeds(capsys, "evaluate", bag, "--out", bag.with_name("out"), *words)
    assert code == 0, err
    result = json.loads(out)
    return result["results"][0], result["runs"][0], err


def assert_same(row, imported):
    assert row["frames_scored"] == FRAMES
    # KITTI's rotations are rounded, which a quaternion cannot be.
    assert scored_metrics(row) == pytest.approx(imported, rel=1e-4)


def test_odometry_of_the_body_scores_as_the_imported_run(kitti, imported, tmp_path, capsys):
    links = static_transforms(("base_link", "cam0", BASE_FROM_CAMERA))
    rows = [*camera_rows(kitti), ("/tf_static", START_NS, links)]
    rows += truth_rows(kitti, "/truth", ODOMETRY, np.linalg.inv(BASE_FROM_CAMERA))
    row, run, err = scored(capsys, write_bag(tmp_path / "bag", "MCAP", rows), "--truth", "/truth")
    assert_same(row, imported)
    assert (run["warnings"], err, len(run["truth"])) == ([], "", 32)


def test_a_ros1_bag_scores_the_same_and_says_what_it_assumed(kitti, imported, tmp_path, capsys):
    rows = [*camera_rows(kitti, "cam0"), *truth_rows(kitti, "groundtruth", POSE, np.eye(4))]
    options = ["--truth", "/groundtruth", "--input", "camera=/cam0/image_raw"]
    row, run, _ = scored(capsys, write_bag(tmp_path / "bag", "ros1", rows), *options)
    assert_same(row, imported)
    [warning] = run["warnings"]
    assert "taken to be those of the frame 'cam0'" in warning
    assert "taken to be those of the frame" in (tmp_path / "out/summary.md").read_text()


@pytest.mark.parametrize("kind", ["KITTI", "TUM"])
def test_a_file_of_poses_scores_the_same(kitti, imported, tmp_path, capsys, kind):
    options = ["--truth", kitti / "poses.txt"]
    if kind == "TUM":
        options = ["--truth", tmp_path / "truth.txt", "--truth-frame", "cam0"]
        with options[1].open("w") as file:
            for stamp_ns, pose in stamped_poses(kitti):
                xyzw = Rotation.from_matrix(pose[:3, :3]).as_quat()
                print("{}.{:09}".format(*divmod(stamp_ns, 10**9)), *pose[:3, 3], *xyzw, file=file)
    links = static_transforms(("base_link", "cam0", BASE_FROM_CAMERA))
    rows = [*camera_rows(kitti), ("/tf_static", START_NS, links)]
    row, run, _ = scored(capsys, write_bag(tmp_path / "bag", "SQLITE3", rows), *options)
    assert_same(row, imported)
    assert run["warnings"] == []


@pytest.mark.parametrize(
    ("options", "reason"),
    [([], "no true poses"), (["--truth", "/truth"], "does not connect the frame 'cam0'")],
)
def test_what_cannot_be_scored_still_has_its_cost(kitti, tmp_path, capsys, options, reason):
    rows = [*camera_rows(kitti), *truth_rows(kitti, "/truth", ODOMETRY, np.eye(4))]
    bag = write_bag(tmp_path / "bag", "MCAP", rows)
    row, run, _ = scored(capsys, bag, "--end", "0.5", *options)
    assert (row["metrics"]["ate_rmse_m"], row["cost"]["mean_ms"] > 0) == (None, True)
    assert reason in row["unscored"]["ate_rmse_m"]
    assert ("--truth-frame, choose from cam0" in "".join(run["warnings"])) == bool(options)


def test_an_algorithm_gets_no_transform_to_the_truths_world(kitti, tmp_path):
    links = [("map", "odom", np.eye(4)), ("base_link", "cam0", BASE_FROM_CAMERA)]
    rows = [*camera_rows(kitti), *truth_rows(kitti, "/truth", ODOMETRY, np.eye(4))]
    bag = write_bag(
        tmp_path / "bag", "MCAP", [*rows, ("/tf_static", START_NS, static_transforms(*links))]
    )
    options = {"truth": "/truth", "end_s": 0.3, "presets": "source@native"}
    seen = Evaluation(bag, tmp_path / "out", {"timed": "Timed", "eyes": "Stereo"}, **options)
    assert [note["frames"] for note in seen.notes("timed") if "frames" in note] == [["cam0"]]
    assert "name one of /cam0/image_raw with --input left=TOPIC" in seen.row("eyes")["reason"]


def test_a_coco_file_gives_the_supplied_detections_their_published_ap(data, tmp_path):
    source = data / "maritime_seadronessee/swimmers_1080p"
    truth, rows = source / "gt_coco.json", []
    for number, file in enumerate(sorted((source / "images").iterdir())):
        stamp_ns, label = START_NS + number * 5 * 10**8, "bgr8; jpeg compressed bgr8"
        image = make(
            "sensor_msgs/CompressedImage", header(stamp_ns), label, np.fromfile(file, "u1")
        )
        rows.append(("/drone/image_raw/compressed", stamp_ns + 10**7, image))
    seen = Evaluation(
        write_bag(tmp_path / "bag", "MCAP", rows),
        tmp_path / "out",
        {"a": "Reciter"},
        parameters={"a": {"truth": str(truth), "answers": str(source / "detections_coco.json")}},
        presets="source@native",
        truth=truth,
    )
    assert seen.row("a")["metrics"]["ap"] == pytest.approx(0.63199, abs=5e-6)
    assert "in order of id" in seen.result["runs"][0]["warnings"][0]
