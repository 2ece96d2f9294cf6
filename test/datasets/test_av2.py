"""Argoverse 2's logs and scenarios as runs."""

import json
import shutil

import cv2
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

from reeds_ros.datasets.av2 import import_av2
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind

FIRST_NS, SECOND_NS = 315966265259836000, 315966265360032000
CAMERA = "ring_front_center"


def columns(path, *names):
    table = feather.read_table(path)
    return np.column_stack([table[name].to_numpy() for name in names]).astype(float)


@pytest.fixture
def log(data, tmp_path):
    """The real files in the publisher's layout, with a made-up camera."""
    log = tmp_path / "log"
    places = {"3*": "sensors/lidar", "ego*.feather": "calibration", "[ac]*.feather": "."}
    for pattern, place in places.items():
        (log / place).mkdir(parents=True, exist_ok=True)
        for path in (data / "lidar_av2").glob(pattern):
            shutil.copyfile(path, log / place / path.name)
    (pictures := log / "sensors/cameras" / CAMERA).mkdir(parents=True)
    cv2.imwrite(str(pictures / f"{FIRST_NS + 5000}.jpg"), np.zeros((64, 48, 3), np.uint8))
    lens = {"sensor_name": CAMERA, "fx_px": 50.0, "fy_px": 51.0, "cx_px": 24.0, "cy_px": 32.0}
    feather.write_feather(pa.Table.from_pylist([lens]), log / "calibration/intrinsics.feather")
    return log


def test_a_log_keeps_its_points_and_its_truth_agrees_with_the_publisher(data, log, tmp_path):
    source = data / "lidar_av2"
    import_av2(log, tmp_path / "run", camera=CAMERA)
    with open_run(tmp_path / "run") as run:
        (first, points), (second, _) = run.clouds(run.roles["lidar"])
        assert (first.stamp_ns, second.stamp_ns) == (FIRST_NS, SECOND_NS)
        wanted = columns(source / f"{FIRST_NS}.feather", *"xyz", "laser_number")
        assert (np.column_stack([points[name] for name in (*"xyz", "ring")]) == wanted).all()
        assert run.calibration.cameras[run.roles["camera"]].k[:5] == (50, 0, 24, 0, 51)
        ahead = run.calibration.transform("base_link", CAMERA)[:3, 2]
        assert ahead == pytest.approx([1, 0, 0], abs=0.01)
        truth = run.truth()
        flow = truth.map(MapKind.SCENE_FLOW, run.roles["lidar"]).load(0)

    names = ("flow_tx_m", "flow_ty_m", "flow_tz_m", "dynamic", "classes")
    published = columns(source / "flow_labels.feather", *names)
    errors_m = np.linalg.norm(flow["flow_m"] - published[:, :3], axis=1)
    assert (errors_m < 0.002).mean() > 0.999
    assert (flow["moving"] == published[:, 3]).mean() > 0.9995
    assert (flow["foreground"] == (published[:, 4] > 0)).mean() > 0.9995

    stamp, extract = next(iter(json.loads((source / "boxes3d_gt.json").read_text()).items()))
    path, boxes = truth.poses.trajectory, truth.boxes_3d.boxes
    (pose,) = path.world_from_body[path.stamps_ns == int(stamp)]
    centres_m = (boxes["centre_m"][boxes["stamp_ns"] == int(stamp)] - pose[:3, 3]) @ pose[:3, :3]
    for box in extract:
        assert np.linalg.norm(centres_m - box["center"], axis=1).min() < 0.001


def test_a_log_with_no_annotations_has_only_poses(log, tmp_path):
    (log / "annotations.feather").unlink()
    import_av2(log, tmp_path / "run")
    with open_run(tmp_path / "run") as run:
        assert (len(run.truth().poses.trajectory), run.truth().boxes_3d) == (2706, None)


@pytest.mark.parametrize("name", ["city_SE3_egovehicle", f"sensors/lidar/{SECOND_NS}"])
def test_a_damaged_file_is_named_and_leaves_no_run(log, tmp_path, name):
    path = log / f"{name}.feather"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DataError, match=f"{name}.feather: it cannot be read"):
        import_av2(log, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_scenario_asks_for_each_whole_track_and_its_bag_holds_only_times(data, tmp_path):
    import_av2(data / "prediction_av2", tmp_path / "run")
    futures = json.loads((data / "prediction_av2/computed_forecasts.json").read_text())
    with open_run(tmp_path / "run") as run:
        assert {each.type for each in run.streams.values()} == {"builtin_interfaces/msg/Time"}
        questions = run.truth().questions
    asked = {each.id: np.array(each.future_m)[:, :2].tolist() for each in questions}
    assert asked == {track: entry["gt"] for track, entry in futures.items()}
    assert {(len(each.past_m), each.ahead_s[-1]) for each in questions} == {(50, 6)}
