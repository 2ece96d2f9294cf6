"""`reeds calibrate antennas`, on simulated runs whose true mounts it never sees."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyarrow import feather
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.calibrator import calibrate_antennas
from reeds_ros.calibration.antennas.motion import Felt
from reeds_ros.calibration.antennas.mounts import placement_of, with_mounts
from reeds_ros.calibration.antennas.patches import sweep_of
from reeds_ros.calibration.antennas.recordings import choose_topics, liveliest_start_ns
from reeds_ros.calibration.antennas.series_fit import Noise, fit_series
from reeds_ros.calibration.antennas.tracking import follow
from reeds_ros.cli.dispatch import main
from reeds_ros.drivers.settings import Mount
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.messages import nanoseconds, serialize
from reeds_ros.log.run_writer import add_calibration, create_run
from reeds_ros.log.versions import versions
from reeds_ros.simulation.earth import LATITUDE_DEG, LONGITUDE_DEG
from reeds_ros.simulation.trial import simulate_trial

errors = runpy.run_path(Path(__file__).parents[2] / "bench/calibration_antennas.py")["errors"]

SENSORS = ["lidar", "gnss", "imu"]
LIDAR, IMU, FIX, ATTITUDE = "/lidar/packets", "/imu/data_raw", "/gnss/fix", "/gnss/attitude"
S = 10**9


def pose(*xyz_m, rpy_deg=(0, 0, 0)):
    return Mount(xyz_m=xyz_m, rpy_deg=rpy_deg).base_from_device()


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """The run, with a second antenna that its receiver does not report, and the truth."""
    path = tmp_path_factory.mktemp("antennas") / "run"
    true = simulate_trial(path, seconds=30, seed=5, sensors=SENSORS, misplaced=SENSORS, dense_s=2)
    antenna = Transform("gnss", "gnss_antenna_2", pose(1.5, 0, 0))
    with open_run(path) as run:
        add_calibration(
            path, replace(run.calibration, transforms=[*run.calibration.transforms, antenna])
        )
    yield path, replace(true, transforms=[*true.transforms, antenna])
    shutil.rmtree(path)


def rewritten(source, path, edit, calibration=None):
    """`edit` gives the topics and messages that take the place of a message."""
    with (
        open_run(source) as run,
        create_run(path, calibration=calibration or run.calibration) as writer,
    ):
        for each in run.messages([LIDAR, IMU, FIX, ATTITUDE]):
            for topic, fields in edit(each, lambda each=each: run.deserialize(each)):
                data = each.data if fields is None else serialize(fields)
                writer.bag(topic.replace("/", "_")).write(topic, each.type, each.stamp_ns, data)
    return path


def test_it_finds_the_mounts_and_clocks_so_that_the_truth_can_be_made(trial, tmp_path, capsys):
    shutil.copytree(trial[0], path := tmp_path / "run")
    with open_run(path) as run:
        before, true = run.calibration, trial[1]
    assert min(errors(before, true)[key] for key in ("antennas_m", "imu_m", "gnss_deg")) > 0.1
    assert main(["calibrate", "antennas", str(path), "--json"]) == 0
    sensors = json.loads(capsys.readouterr().out)["sensors"]
    with open_run(path) as run:
        found = run.calibration
    for key, off in errors(found, true).items():
        assert off < {"m": 0.03, "deg": 0.05, "ms": 1}[key.rpartition("_")[2]], key
    lidar = before.transform("base_link", "lidar")
    assert np.array_equal(found.transform("base_link", "lidar"), lidar)
    for topic, frame in ((FIX, "gnss"), (IMU, "imu")):
        right = lidar @ true.transform("lidar", frame)
        values = [*right[:3, 3], *Rotation.from_matrix(right[:3, :3]).as_euler("xyz", degrees=True)]
        for value, each in zip(values, sensors[topic]["estimates"].values(), strict=False):
            assert abs(each["value"] - value) < 3.5 * each["deviation"]
    assert "gnss_antenna_2 follow" in sensors[FIX]["kept"]["the antennas' spacing"]
    assert sensors[FIX]["residuals"]["outliers"] > 5
    assert main(["truth", str(path), "--json"]) == 0
    made = json.loads(capsys.readouterr().out)
    assert (made["imu_grades"], made["refused_attitudes"]) == (["fibre-optic"], 0)


def test_a_held_imu_with_a_wrong_clock_a_bare_heading_and_further_antennas(trial, tmp_path):
    source, true = trial
    arm_m, steps = np.array([0.4, -1.8, 0.2]), np.diag([1e-5, 1e-5, 1])
    origin = (LATITUDE_DEG, LONGITUDE_DEG, 0)
    place_per_m = steps @ np.linalg.inv(LocalFrame(origin).positions_m(origin + steps).T)
    with open_run(source) as run:
        turns = {m.stamp_ns: run.deserialize(m).orientation for m in run.messages(ATTITUDE)}
        before = replace(run.calibration, time_offsets_ns={IMU: 3_000_000})

    def edit(message, read):
        fields = None if message.topic == LIDAR else read()
        if message.topic == IMU:
            stamp = fields.header.stamp
            stamp.sec, stamp.nanosec = divmod(nanoseconds(stamp) + 12_000_000, S)
        elif message.topic == ATTITUDE:
            fields.orientation_covariance = fields.orientation_covariance + np.eye(9)[0] * 1e6
        yield message.topic, fields
        if message.topic == FIX:
            q, place = turns[message.stamp_ns], (fields.latitude, fields.longitude, fields.altitude)
            off_m = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply(arm_m)
            moved = place + place_per_m @ off_m
            fields.latitude, fields.longitude, fields.altitude = moved
            fields.header.frame_id = "port"
            yield "/port/fix", fields
            fields.header.frame_id, fields.status.status = "mute", -1
            yield "/mute/fix", fields

    with open_run(rewritten(source, tmp_path / "run", edit, before)) as run:
        topics = choose_topics(run, None, None, None)
        found, findings = calibrate_antennas(run, topics, keep="imu")
    assert np.array_equal(*(each.transform("base_link", "imu") for each in (found, before)))
    for frame, right in [(each, true.transform("imu", each)) for each in ("lidar", "gnss")] + [
        ("port", true.transform("imu", "gnss") @ pose(*arm_m))
    ]:
        assert np.linalg.norm((found.transform("imu", frame) - right)[:3, 3]) < 0.03, frame
    assert found.time_offsets_ns[IMU] == pytest.approx(-12e6, abs=1e6)
    assert found.time_offsets_ns[LIDAR] == pytest.approx(true.time_offsets_ns[LIDAR], abs=1e6)
    assert [*findings.sensors[FIX].kept] == ["roll_deg"]
    assert [*findings.sensors["/port/fix"].estimates] == ["x_m", "y_m", "z_m"]
    assert "no usable" in findings.sensors["/mute/fix"].kept["its place"]
    assert found.transform("base_link", "mute") is None


def refusal(path, capsys, *options, status=1):
    count = len(versions(path / "calibration"))
    assert main(["calibrate", "antennas", str(path), *options]) == status
    assert len(versions(path / "calibration")) == count
    return " ".join(capsys.readouterr().err.split())


def test_calm_water_leaves_the_heights_unknown(tmp_path, capsys):
    simulate_trial(
        tmp_path / "run", seconds=22, sensors=SENSORS, misplaced=SENSORS, swell=0, dense_s=0
    )
    said = refusal(tmp_path / "run", capsys)
    assert f"The height of {FIX} is unknown" in said
    assert f"The height of {IMU} is unknown" in said
    assert "Make the boat roll" in said


def test_open_water_leaves_the_lidars_motion_unknown(trial, tmp_path, capsys):
    def edit(message, read):
        if message.topic == LIDAR:
            yield LIDAR, replace(fields := read(), packets=fields.packets[:1])
        elif message.topic != IMU or message.stamp_ns // 10**6 % 10 == 0:
            yield message.topic, None

    said = refusal(rewritten(trial[0], tmp_path / "run", edit), capsys)
    assert "too little that is flat and still" in said
    assert "Drive within 100 m of walls" in said


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--keep", "gnns"], 2, "did you mean 'gnss'"),
        (["--imu", ATTITUDE], 2, f"--imu must name one of {IMU}"),
        (["--start", "31"], 2, "beyond the run's 30"),
        (["--start", "28"], 1, "does not run for 20 s"),
    ],
)
def test_wrong_options_are_named(trial, capsys, options, status, words):
    assert words in refusal(trial[0], capsys, *options, status=status)


def test_of_a_long_run_the_minutes_with_both_turning_and_rolling_are_used(trial, tmp_path):
    with open_run(trial[0]) as run, create_run(tmp_path / "run") as writer:
        for topic in (LIDAR, FIX, IMU):
            first = next(run.messages(topic))
            for second in range(0, 1201, 1 if topic == IMU else 1200):
                fields = run.deserialize(first)
                if topic == IMU:
                    gyro = fields.angular_velocity
                    gyro.x = gyro.y = 0.1 * (700 <= second < 1100)
                    gyro.z = 0.5 * (second < 300) + 0.1 * (800 <= second < 980)
                writer.bag(topic[1:4]).write(topic, first.type, (1 + second) * S, serialize(fields))
    with open_run(tmp_path / "run") as run:
        start_ns = liveliest_start_ns(run, choose_topics(run, None, None, None))
    assert start_ns / S == pytest.approx(800, abs=3)


def test_two_real_sweeps_of_a_street_give_the_cars_own_motion(data):
    """Argoverse 2's, which are already straightened and in the car's frame."""
    folder = data / "lidar_av2"
    rows = feather.read_table(folder / "city_SE3_egovehicle.feather").to_pylist()
    sweeps, poses = [], []
    for index, path in enumerate(sorted(folder.glob("3*.feather"))):
        table = feather.read_table(path)
        columns = [table[axis].to_numpy().astype(float) for axis in "xyz"]
        points = np.rec.fromarrays([*columns, 0 * columns[0]], names="x,y,z,time")
        sweeps.append(sweep_of(points, 0.1 * index, up=np.zeros(3)))
        row = next(each for each in rows if each["timestamp_ns"] == int(path.stem))
        xyz_m, xyzw = [[row[f"t{a}_m"] for a in "xyz"]], [[row[f"q{a}"] for a in "xyzw"]]
        poses.append(from_quaternions(np.array(xyz_m), np.array(xyzw))[0])
    still = Felt(np.array([-1.0, 1.0]), np.zeros((2, 3)), np.array([[0, 0, 9.8]] * 2))
    _, track = follow(sweeps, still, placement_of(np.eye(4), 0), lambda _: np.zeros(3))
    true = np.linalg.solve(*poses)
    assert np.linalg.norm(true[:3, 3]) > 0.05
    assert np.linalg.norm(track.positions_m[1] - true[:3, 3]) < 0.02
    off = Rotation.from_matrix(true[:3, :3]).inv() * track.turns[1]
    assert np.degrees(off.magnitude()) < 0.1


def test_each_frame_gets_its_pose_however_they_hang_together():
    tree = [("base_link", "bar"), ("bar", "lidar"), ("lidar", "imu"), ("bar", "unit")]
    tree += [("unit", "gnss"), ("gnss", "second"), ("base_link", "camera")]
    before = Calibration(transforms=[Transform(*each, pose(1, 0, 0)) for each in tree])
    frames = ("second", "imu", "gnss", "lidar", "loose")
    poses = {name: pose(n, 2, 3, rpy_deg=(n, 5, 9 * n)) for n, name in enumerate(frames)}
    after = with_mounts(before, poses)
    for name, wanted in poses.items():
        assert after.transform("base_link", name) == pytest.approx(wanted)
    for pair in (("base_link", "camera"), ("base_link", "bar"), ("unit", "gnss")):
        assert after.transform(*pair) == pytest.approx(before.transform(*pair))


def test_an_error_that_wanders_is_not_taken_to_average_away():
    rng, times_s = np.random.default_rng(0), np.arange(120.0)
    alike = np.exp(-np.abs(times_s - times_s[:, None]) / 30)
    noises, scores = [[Noise(np.eye(120), 0.01), Noise(alike, 0.01)]], []
    for _ in range(40):
        read = 3 * np.linalg.cholesky(alike) @ rng.normal(size=120) + rng.normal(size=120)
        read[17] += 500
        fit = fit_series(lambda x, read=read: [x[0] - read], np.zeros(1), np.full(1, 1e3), noises)
        scores.append(fit.values[0] / np.sqrt(fit.covariance[0, 0]))
        assert fit.outliers[0] >= 1
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.4
