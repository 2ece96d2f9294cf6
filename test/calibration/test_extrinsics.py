"""`reeds calibrate extrinsics`, against the mounts and clocks that the simulator hides."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.findings import read_findings
from reeds_ros.cli.dispatch import main
from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.log.run_files import read_calibration
from reeds_ros.log.run_writer import add_calibration
from reeds_ros.log.versions import versions
from reeds_ros.simulation.trial import simulate_trial
from reeds_ros.simulation.trial_scene import survey

SEED = 3
SMALL = FrameFormat(1068, 732, 10)
CAMERA, LIDAR, RADAR = "/camera/image", "/lidar/packets", "/radar/spokes"
SENSORS = ["camera", "stereo", "lidar", "radar"]
SPARSE = {"seed": SEED, "frame_format": SMALL, "dense_s": 2.1}


def linked(run, folder):
    """A run with the same bags, and versions of its own."""
    (folder / "calibration").mkdir(parents=True)
    (folder / "bags").symlink_to(run / "bags")
    (folder / "run.yaml").write_bytes((run / "run.yaml").read_bytes())
    add_calibration(folder, read_calibration(run / "calibration/0001"))
    return folder


def calibrate(run, *more, place=None, turn_deg=0):
    board = survey(SEED)
    where = ["--place", *(place or board.place), "--heading-deg", board.heading_deg + turn_deg]
    return main(["calibrate", "extrinsics", *map(str, [run, *where, *more])])


def refusal(run, capsys, *more, **board):
    before = versions(run / "calibration")
    assert calibrate(run, *more, **board) == 1
    assert versions(run / "calibration") == before
    message = capsys.readouterr().err
    assert "The calibration stays as it was" in message
    return message


def errors(found, true, frame):
    own, right = (each.transform("base_link", frame) for each in (found, true))
    turn_deg = Rotation.from_matrix(own[:3, :3] @ right[:3, :3].T).as_rotvec(degrees=True)
    return turn_deg, (own - right)[:3, 3]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    path = tmp_path_factory.mktemp("trial") / "run"
    return path, simulate_trial(path, seconds=36, sensors=SENSORS, misplaced=SENSORS, **SPARSE)


@pytest.fixture(scope="module")
def calibrated(trial, tmp_path_factory):
    run = linked(trial[0], tmp_path_factory.mktemp("calibrated") / "run")
    assert calibrate(run) == 0
    return run


@pytest.fixture
def fresh(trial, tmp_path):
    return linked(trial[0], tmp_path / "run")


@pytest.mark.parametrize("topic", [CAMERA, "/stereo/image", LIDAR])
def test_a_mount_and_its_clock_are_found_within_their_deviations(trial, calibrated, topic):
    true, (first, second) = trial[1], versions(calibrated / "calibration")
    with open_run(calibrated) as run:
        frame, found = run.frame_id(topic), run.calibration
    wrong_deg, wrong_m = map(np.linalg.norm, errors(read_calibration(first), true, frame))
    assert (wrong_deg > 2, wrong_m > 0.1) == (True, True)
    turn_deg, shift_m = errors(found, true, frame)
    late_ms = (found.time_offsets_ns[topic] - true.time_offsets_ns[topic]) / 1e6
    assert np.linalg.norm(turn_deg) < 0.1
    assert np.linalg.norm(shift_m) < 0.02
    assert abs(late_ms) < 1 < abs(true.time_offsets_ns[topic]) / 1e6
    stated = [each.deviation for each in read_findings(second).sensors[topic].estimates.values()]
    assert (np.abs([*shift_m, *turn_deg, late_ms]) < 4 * np.array(stated)).all()


def test_a_radar_gets_its_yaw_and_keeps_what_it_cannot_measure(trial, calibrated):
    first, second = map(read_calibration, versions(calibrated / "calibration"))
    assert (
        abs(errors(second, trial[1], "radar")[0][2])
        < 0.5
        < abs(errors(first, trial[1], "radar")[0][2])
    )
    assert np.hypot(*errors(second, trial[1], "radar")[1][:2]) < 0.1
    before, after = (each.transform("base_link", "radar") for each in (first, second))
    np.testing.assert_allclose(after[2], before[2], atol=1e-9)
    kept = read_findings(calibrated / "calibration/0002").sensors[RADAR].kept
    assert kept.keys() == {"z_m", "roll_deg", "pitch_deg"}


def test_a_second_pass_adds_to_the_first_and_a_dry_one_stores_nothing(calibrated, capsys):
    capsys.readouterr()
    assert calibrate(calibrated, "--sensor", "camera", "--dry-run", "--json") == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["written"], list(shown["sensors"])) == (None, [CAMERA, "board"])
    for each in shown["sensors"][CAMERA]["estimates"].values():
        assert abs(each["value"] - each["before"]) < 4 * each["deviation"]
    assert len(versions(calibrated / "calibration")) == 2


def test_with_the_result_the_stereo_baseline_scores_as_with_the_truth(trial, calibrated, fresh):
    def error_m():
        (row,) = evaluate(fresh, "stereo_odometry", end_s=2)["results"]
        return row["metrics"]["ate_rmse_m"]

    assert main(["truth", str(fresh)]) == 0
    before_m = error_m()
    assert main(["calibrate", "carry", str(calibrated), str(fresh)]) == 0
    after_m = error_m()
    add_calibration(fresh, trial[1])
    assert after_m < min(before_m / 5, 1.2 * error_m())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lat, lon, up: (lon, lat, up), "never came within"),
        (lambda lat, lon, up: (lat, lon, up - 37), "above the WGS 84 ellipsoid"),
        (lambda lat, lon, up: (lat + 0.3 / 111_400, lon, up), "0 m east, -0."),
    ],
)
def test_a_wrong_place_is_named(fresh, capsys, change, cause):
    assert cause in refusal(fresh, capsys, "--sensor", CAMERA, place=change(*survey(SEED).place))


def test_a_board_that_faces_away_is_never_seen(fresh, capsys):
    message = refusal(fresh, capsys, "--sensor", CAMERA, "--sensor", LIDAR, turn_deg=180)
    assert f"{LIDAR}: the board's face was never in its view. Pass within" in message
    assert "No sensor found the board" in message


def test_a_wrong_lens_is_not_taken_for_a_mount(fresh, capsys):
    calibration = read_calibration(fresh / "calibration/0001")
    camera = calibration.cameras[CAMERA]
    longer = replace(camera, k=tuple(np.multiply(camera.k, [1.01, 1, 1, 1, 1.01, 1, 1, 1, 1])))
    add_calibration(fresh, replace(calibration, cameras={**calibration.cameras, CAMERA: longer}))
    message = refusal(fresh, capsys, "--sensor", CAMERA, "--sensor", "/stereo/image")
    assert f"{CAMERA}: its focal length seems to be 1.0% too long" in message
    assert "To calibrate the others, add --sensor /stereo/image" in message


def test_a_turned_imu_sends_the_user_to_the_antennas(fresh, capsys):
    calibration = read_calibration(fresh / "calibration/0001")
    mount = calibration.transform("base_link", "imu")
    mount[:3, :3] = Rotation.from_euler("x", 3, degrees=True).as_matrix()
    add_calibration(fresh, calibration.remounted("imu", "base_link", mount))
    assert "`reeds calibrate antennas` finds those mounts" in refusal(fresh, capsys)


def test_flat_water_cannot_tell_a_height(tmp_path, capsys):
    options = {"sensors": ["colour"], "misplaced": ["colour"]}
    simulate_trial(tmp_path / "run", seconds=36, swell=0, **options, **SPARSE)
    message = refusal(tmp_path / "run", capsys, "--deviation-m", 0.05)
    assert "/colour/image: the motion does not determine z_m" in message
    assert "find some waves" in message


def test_a_plain_sign_and_the_shore_are_not_taken_for_a_missing_board(tmp_path, capsys):
    options = {"sensors": ["lidar"], "misplaced": ["lidar"], "with_board": False}
    simulate_trial(tmp_path / "run", seconds=12, **options, **SPARSE)
    assert f"{LIDAR}: the board was found 0 times" in refusal(tmp_path / "run", capsys)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--sensor", "/imu/data_raw"], "no camera, lidar or radar"),
        (["--sensor", "/camera/imag"], "did you mean '/camera/image'"),
        (["--square-m", "150"], "--square-m takes metres"),
        (["--heading-deg", "nan"], "--heading-deg takes degrees"),
        (["--place", "5730", "1124", "40"], "--place takes latitude"),
    ],
)
def test_wrong_use_is_refused(fresh, capsys, more, cause):
    assert calibrate(fresh, *more) == 2
    assert cause in capsys.readouterr().err


def test_the_simulator_says_how_to_calibrate_its_run(tmp_path, capsys):
    run = tmp_path / "a trial"
    assert (
        main(["simulate", str(run), "--calibration", "--seconds", "2", "--sensors", "radar"]) == 0
    )
    words = shlex.split(capsys.readouterr().out.splitlines()[1])
    assert words[:3] == ["reeds", "calibrate", "extrinsics"]  # `antennas` would need a lidar
    assert main(words[1:]) == 1
    assert "The calibration stays as it was" in capsys.readouterr().err
    assert (run / "true_calibration.yaml").is_file()
    assert main(["verify", str(run)]) == 0
    assert not (run / "truth").exists()


def test_a_stereo_partner_brings_its_camera_as_in_a_voyage(tmp_path):
    simulate_trial(tmp_path / "run", seconds=0.1, sensors=["stereo"], **SPARSE)
    with open_run(tmp_path / "run") as run:
        assert (run.roles["left"], run.roles["right"]) == (CAMERA, "/stereo/image")
