import numpy as np
import pytest

from reeds_ros.cli import main
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import open_run
from reeds_ros.log.placed_sweeps import Mount, read_sweeps
from reeds_ros.simulation.traffic.harbour import build_harbour
from reeds_ros.simulation.traffic.writer import LIDAR_TOPIC, write_traffic
from reeds_ros.simulation.voyage import START_NS

SEED = 100


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("traffic") / "run"
    traffic = write_traffic(path, 2, SEED)
    with open_run(path) as run:
        yield run, traffic


def test_the_true_boxes_hold_the_points_that_hit_their_vessels(written):
    run, traffic = written
    truth = run.truth()
    mount = Mount.of(run.calibration, truth.poses, LIDAR_TOPIC, "lidar")
    points_m = next(read_sweeps(run, mount, run.start_ns, run.end_ns)).world_m
    boxes = truth.boxes_3d.boxes.reshape(traffic.hits.shape)[0]
    assert (boxes["ignored"] == (traffic.hits[0] == 0)).all()
    seen = traffic.hits[0] > 50
    assert seen.sum() >= 3
    for box, hits in zip(boxes[seen], traffic.hits[0, seen], strict=True):
        offsets_m = points_m - box["centre_m"]
        flat_m = offsets_m @ (1, 1j, 0) * np.exp(-1j * box["yaw_rad"])
        own_m = np.column_stack([flat_m.real, flat_m.imag, offsets_m[:, 2]])
        inside = (np.abs(own_m) < box["size_m"] / 2 + 0.45).all(1).sum()
        assert 0.95 * hits <= inside <= 1.5 * hits  # with some water


def test_ais_is_tens_of_metres_off_late_and_incomplete(written):
    run, _ = written
    frame = LocalFrame(run.truth().poses.origin)
    vessels = [each for each in build_harbour(SEED).vessels if each.has_ais]
    reports = [(each.stamp_ns, run.deserialize(each)) for each in run.messages(["/ais/vessels"])]
    errors_m, delays_s = [], []
    for stamp_ns, report in reports[-200:]:
        if report.fix_second < 60 and np.isfinite(report.latitude_deg):
            delays_s.append((stamp_ns / 1e9 - report.fix_second) % 60)
            time_s = (stamp_ns - START_NS) / 1e9 - delays_s[-1]
            place = np.array([[report.latitude_deg, report.longitude_deg, 37]])
            true_m = np.array([each.motion.position_m(time_s) for each in vessels])
            errors_m.append(np.hypot(*(true_m - frame.positions_m(place))[:, :2].T).min())
    assert 15 < np.median(errors_m) < 40
    assert 1 < np.mean(delays_s) < 5
    last = {report.pseudonym: report for _, report in reports}.values()
    assert 0.1 < np.mean([np.isnan(report.to_bow_m) for report in last]) < 0.5
    assert {36, 37, 52, 60, 70, 80} <= {report.ship_type for report in last}


def test_the_command_writes_the_same_run_for_the_same_seed(written, tmp_path):
    path = tmp_path / "run"
    assert main(["simulate", str(path), "--traffic", "--seconds", "2", "--seed", str(SEED)]) == 0
    with open_run(path) as run:
        assert (run.revision, run.truth_hash) == (written[0].revision, written[0].truth_hash)


def test_options_of_other_runs_are_refused(tmp_path, capsys):
    assert main(["simulate", str(tmp_path / "run"), "--traffic", "--sensors", "radar"]) == 2
    assert "leave --sensors out" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
