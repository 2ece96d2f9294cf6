"""`reeds truth`, against the simulator's exact poses and a real robot's withheld fixes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from reeds_ros.calibration import navigation
from reeds_ros.calibration.fusion import fuse
from reeds_ros.calibration.navigation import ATTITUDE, Sources, read_navigation
from reeds_ros.calibration.true_poses import Limits, choose_origin, deviations, true_poses
from reeds_ros.cli.dispatch import main
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import geodesy
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import open_run
from reeds_ros.log.messages import nanoseconds, serialize, typestore
from reeds_ros.log.run_writer import add_calibration, create_run
from reeds_ros.simulation import simulate
from reeds_ros.simulation.voyage import START_NS
from reeds_ros.truth import SurfaceTruth, Truth, read_truth, write_truth
from reeds_ros.truth.pose_files import read_trajectory

HUSKY = "bags/ros1_husky_gps_imu_odom.bag"
S = 10**9


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("navigation") / "run"
    simulate(path, seconds=60, seed=3, sensors=["gnss", "imu"])
    return path


@pytest.fixture(scope="module")
def exact(path):
    with open_run(path) as run:
        return run.truth().poses


@pytest.fixture(scope="module")
def heard(path):
    with open_run(path) as run:
        return read_navigation(run, Sources())


def during(rows, start_s, end_s):
    return (rows["stamp_ns"] >= START_NS + start_s * S) & (rows["stamp_ns"] < START_NS + end_s * S)


def without(navigation, start_s, end_s, *kinds):
    kept = {k: (rows := getattr(navigation, k))[~during(rows, start_s, end_s)] for k in kinds}
    return replace(navigation, **kept)


def solve(navigation, exact, **limits):
    legs = fuse(navigation, LocalFrame(exact.origin))
    return true_poses(legs, "base_link", exact.origin, Limits(**limits))


def errors(path, exact):
    """Of each pose, in metres and degrees."""
    true, own = poses_at(exact.trajectory, path.stamps_ns), path.world_from_body
    turns = Rotation.from_matrix(true[:, :3, :3] @ own[:, :3, :3].transpose(0, 2, 1))
    return np.linalg.norm((true - own)[:, :3, 3], axis=1), np.degrees(turns.magnitude())


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_the_command_adds_a_version_within_2_cm_and_its_stated_deviation(
    path, exact, tmp_path, capsys
):
    shutil.copytree(path, copy := tmp_path / "run")
    assert main(["truth", str(copy), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["imu_grades"], facts["uncertain"]) == (["fibre-optic"], [])
    assert facts["notes"][0].endswith(f"did not compute, which stay in {copy}/truth/0001")
    assert sorted(each.name for each in (copy / "truth").iterdir()) == ["0001", "0002"]
    with open_run(copy) as run:
        poses = run.truth().poses
    assert (poses.frame_id, poses.origin, len(poses.covariances)) == (
        "base_link",
        exact.origin,
        600,
    )
    assert (poses.made_from.calibration, poses.made_from.streams[0]) == ("0001", "/gnss/fix")
    off_m, off_deg = errors(poses.trajectory, exact)
    assert 0 < rms(off_m) < facts["position_deviation_m"] < 0.02
    assert 0 < rms(off_deg) < facts["angle_deviation_deg"] < 0.03


def test_an_outage_of_20_s_is_bridged_and_outliers_are_counted(heard, exact):
    troubled = without(heard, 20, 40, "fixes", "attitudes")
    troubled.fixes["place"][250::250, 2] += 1.5
    (leg,) = fuse(troubled, LocalFrame(exact.origin))
    assert leg.refused_fixes == 7
    assert errors(leg.path, exact)[0].max() < 0.3
    position_m = deviations(leg.covariances)[0]
    assert position_m[300] > 1.5 * position_m[100]


@pytest.mark.parametrize("fix", [0, 5, 1000, 1005])
def test_an_outlier_among_the_first_fixes_is_not_believed(heard, exact, fix):
    """Of the run, or after an outage."""
    troubled = without(heard, 20, 40, "fixes", "attitudes")
    troubled.fixes["place"][fix, 2] += 0.3
    poses = solve(troubled, exact)
    assert poses.uncertain == []
    assert errors(poses.trajectory, exact)[0].max() < 0.05


@pytest.fixture(scope="module")
def after_long_outage(heard, exact):
    return solve(without(heard, 5, 55, "fixes", "attitudes"), exact, position_m=0.05)


def test_uncertain_poses_are_marked_stored_and_cannot_be_scored_against(
    after_long_outage, tmp_path
):
    write_truth(tmp_path / "truth", Truth(poses := after_long_outage))
    stored = read_truth(tmp_path / "truth").poses
    (span,) = stored.uncertain
    assert span.cause == "position"
    assert START_NS + 5 * S < span.start_ns < START_NS + 30 * S < span.end_ns < START_NS + 55 * S
    stamps_ns = np.array([span.start_ns - S, span.start_ns, span.end_ns, span.end_ns + S])
    assert covers(stored.trajectory, stamps_ns).tolist() == [True, False, False, True]
    assert np.array_equal(stored.covariances, poses.covariances)


def test_rtk_float_is_given_little_weight(heard, exact):
    fixes = heard.fixes.copy()
    is_float = during(fixes, 20, 35)
    fixes["place"][is_float, 2] += 0.4
    fixes["deviations_m"][is_float] = 0.3
    assert errors(solve(replace(heard, fixes=fixes), exact).trajectory, exact)[0].max() < 0.05


def test_a_wrong_fix_that_lasts_is_disputed_and_never_truth(heard, exact):
    fixes = heard.fixes.copy()
    fixes["place"][during(fixes, 45, 60), 2] += 5
    poses = solve(replace(heard, fixes=fixes), exact)
    assert [span.cause for span in poses.uncertain] == ["disputed"]
    assert errors(poses.trajectory, exact)[0].max() < 0.05


@pytest.mark.parametrize(("gap_s", "causes"), [(0.02, []), (3, ["no_imu"])])
def test_a_gap_in_the_samples_is_bridged_or_marked(heard, exact, gap_s, causes):
    poses = solve(without(heard, 30, 30 + gap_s, "samples"), exact)
    assert [span.cause for span in poses.uncertain] == causes
    assert errors(poses.trajectory, exact)[1].max() < 0.06


def test_the_boats_turns_give_the_heading_with_one_antenna(heard, exact):
    poses = solve(replace(heard, attitudes=np.zeros(0, ATTITUDE)), exact, angle_deg=0.3)
    assert poses.uncertain == []
    assert rms(errors(poses.trajectory, exact)[1]) < 2 * deviations(poses.covariances)[1].mean()


def test_a_heading_alone_is_used(heard, exact):
    attitudes = heard.attitudes.copy()
    yaws = Rotation.from_quat(attitudes["xyzw"]).as_euler("xyz")[:, 2:]
    attitudes["xyzw"], attitudes["deviations_rad"][:, :2] = (
        Rotation.from_euler("z", yaws).as_quat(),
        1e3,
    )
    (leg,) = fuse(replace(heard, attitudes=attitudes), LocalFrame(exact.origin))
    assert leg.refused_attitudes < 3
    assert rms(errors(leg.path, exact)[1]) < 0.03


def test_a_boat_at_rest_with_one_antenna_gets_no_confident_heading(heard, exact):
    """The gyro finds north from the Earth's rotation, but only to some degrees."""
    frame, random = LocalFrame(exact.origin), np.random.default_rng(0)
    samples, fixes = heard.samples.copy(), heard.fixes.copy()
    samples["gyro_rad_s"] = frame.rotation_rad_s + random.normal(0, 1e-4, (len(samples), 3))
    samples["force_m_s2"] = random.normal((0, 0, 9.817), 0.03, (len(samples), 3))
    fixes["place"] = exact.origin
    still = replace(heard, samples=samples, fixes=fixes, attitudes=np.zeros(0, ATTITUDE))
    with pytest.raises(ReedsError, match=r"attitude is good to only .* figures of eight"):
        solve(still, exact)


@pytest.mark.parametrize("fault", [1, 5, "units", "clock"])
def test_sensors_that_disagree_give_no_truth(heard, exact, fault):
    samples, mount = heard.samples.copy(), heard.imu_from_gnss.copy()
    if isinstance(fault, int):  # degrees, in the receiver's mount
        mount[:3, :3] = Rotation.from_euler("z", fault, degrees=True).as_matrix()
    elif fault == "units":
        samples["gyro_rad_s"] = np.degrees(samples["gyro_rad_s"])
    else:
        samples["stamp_ns"] += 18 * S
    with pytest.raises(ReedsError, match="mounts of the IMU"):
        solve(replace(heard, samples=samples, imu_from_gnss=mount), exact)


def test_an_origin_20_km_away_gives_the_same_path_on_the_earth(heard, exact):
    """There, up is 0.18° from the boat's."""
    far = LocalFrame((57.68, 11.4, 0.0))
    (leg,) = fuse(heard, far)
    turn = far.from_level(np.array([exact.origin]))[0].as_matrix()
    far_from_near = np.eye(4)
    far_from_near[:3] = np.c_[turn, geodesy.enu_m(geodesy.ecef_m(*exact.origin), *far.origin)]
    moved = np.linalg.solve(far_from_near, leg.path.world_from_body)
    off_m, off_deg = errors(replace(leg.path, world_from_body=moved), exact)
    assert (rms(off_m) < 0.02, rms(off_deg) < 0.03) == (True, True)


def test_a_second_lap_is_listed_as_one_loop(heard, exact):
    (leg,) = fuse(heard, LocalFrame(exact.origin))
    angles = (leg.path.stamps_ns - START_NS) / (40 * S) * 2 * np.pi
    leg.path.world_from_body[:, :2, 3] = 100 * np.c_[np.cos(angles), np.sin(angles)]
    (loop,) = true_poses([leg], "base_link", exact.origin, Limits()).loops
    times_s = (np.array([*loop.first_ns, *loop.again_ns]) - START_NS) / S
    assert times_s == pytest.approx([0, 20, 40, 60], abs=0.6)


def test_the_world_of_boxes_and_points_is_never_moved(exact):
    surface, here = SurfaceTruth(np.zeros((1, 3)), ""), (1.0, 2.0, 3.0)
    assert choose_origin(Truth(), None, here) == here
    assert choose_origin(Truth(exact, surface=surface), None, here) == exact.origin
    with pytest.raises(UsageError, match="leave --origin out"):
        choose_origin(Truth(exact, surface=surface), here, here)
    with pytest.raises(UsageError, match="world of unknown place"):
        choose_origin(Truth(surface=surface), None, here)


def test_a_real_robots_withheld_fixes_are_met_within_the_stated_deviation(data):
    with open_run(data / HUSKY) as run:
        navigation = read_navigation(run, Sources(antenna_m=(0, 0, 0)))
    fixes = navigation.fixes
    times_s = (fixes["stamp_ns"] - fixes["stamp_ns"][0]) / S
    withheld = (times_s % 30 >= 15) & (times_s % 30 < 25) & (times_s < times_s[-1] - 5)
    frame = LocalFrame(tuple(fixes["place"][0]))
    (leg,) = fuse(replace(navigation, fixes=fixes[~withheld]), frame)
    places_m = frame.positions_m(fixes["place"])[:, :2]
    own_m = poses_at(leg.path, fixes["stamp_ns"][withheld])[:, :2, 3]
    last_m = places_m[np.maximum.accumulate(np.arange(len(fixes)) * ~withheld)]
    off_m, held_m = (np.hypot(*(places_m[withheld] - x).T) for x in (own_m, last_m[withheld]))
    position_m, angle_deg = map(np.median, deviations(leg.covariances))
    assert leg.imu_grade == "consumer"
    assert rms(off_m) < min(position_m, rms(held_m) / 4)
    assert angle_deg > 10  # at a walking pace, these sensors cannot tell the heading


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "plain bag, which holds no truth; give --out"),
        ("--out FILE", "no transform between 'imu_link' and 'gps'"),
        ("--out FILE --imu /fix", "--imu needs sensor_msgs/msg/Imu"),
        ("--out FILE --origin 140 0 0", "--origin takes latitude"),
        ("--out FILE --antenna nan 0 0", "--antenna must be"),
    ],
)
def test_what_is_missing_is_named(data, tmp_path, capsys, words, message):
    words = words.replace("FILE", str(tmp_path / "poses.txt")).split()
    assert main(["truth", str(data / HUSKY), *words]) != 0
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_file_of_poses_leaves_the_run_as_it_is(path, exact, tmp_path, capsys):
    assert main(["truth", str(path), "--out", str(tmp_path / "poses.txt")]) == 0
    assert "poses of base_link, from 0.0 to 59.9 s" in capsys.readouterr().out
    assert len(list((path / "truth").iterdir())) == 1
    assert rms(errors(read_trajectory(tmp_path / "poses.txt"), exact)[0]) < 0.02


def at_1_hz(navigation):
    return replace(navigation, fixes=navigation.fixes[::50], attitudes=navigation.attitudes[::50])


def test_a_receiver_at_1_hz_is_enough(heard, exact):
    poses = solve(slow := at_1_hz(heard), exact)
    assert (len(slow.fixes), poses.uncertain) == (60, [])
    off_m, off_deg = errors(poses.trajectory, exact)
    assert (rms(off_m) < 0.03, rms(off_deg) < 0.05) == (True, True)


def test_the_filter_gives_in_to_slow_fixes_that_fall_between_its_deadlines(heard, exact):
    fixes = heard.fixes[::35].copy()  # 0.7 s apart, so none comes 10 s after another
    fixes["place"][during(fixes, 44, 60), 2] += 5
    (leg,) = fuse(replace(heard, fixes=fixes), LocalFrame(exact.origin))
    assert leg.is_disputed[-1]
    assert leg.refused_fixes == 15


def test_an_outlier_before_an_outage_is_no_dispute(heard, exact):
    troubled = without(heard, 20, 40, "fixes", "attitudes")
    troubled.fixes["place"][during(troubled.fixes, 19.8, 20), 2] += 5
    assert solve(troubled, exact).uncertain == []


def test_no_fix_is_better_than_its_kind_of_solution(path, tmp_path):
    """By GGA's quality: single, differential, RTK fixed, float, and dead reckoning."""
    cases = [(quality, stated_m) for stated_m in (0.001, 0, 2) for quality in (1, 2, 4, 5, 6)]
    with open_run(path) as run, create_run(tmp_path / "run", calibration=run.calibration) as writer:
        for topic in ("/imu/data_raw", "/gnss/fix", "/gnss/status"):
            for (quality, stated_m), each in zip(cases, run.messages(topic), strict=False):
                fields = run.deserialize(each)
                if topic == "/gnss/status":
                    fields.quality = quality
                elif topic == "/gnss/fix":
                    fields.position_covariance = np.eye(3).ravel() * stated_m**2
                writer.bag(topic[-3:]).write(topic, each.type, each.stamp_ns, serialize(fields))
    with open_run(tmp_path / "run") as run:
        navigation = read_navigation(run, Sources())
    flattered, unstated, modest = navigation.fixes["deviations_m"][:, 0].reshape(3, 4).tolist()
    assert (flattered, unstated, modest) == ([1, 0.3, 0.005, 0.15], [3, 1, 0.02, 0.5], [2] * 4)
    assert navigation.unusable["/gnss/fix"] == 3


def test_samples_are_read_in_either_byte_order_whatever_their_frames_name(path, heard, tmp_path):
    with open_run(path) as run, create_run(tmp_path / "run", calibration=run.calibration) as writer:
        for topic in ("/imu/data_raw", "/gnss/fix"):
            for n, each in zip(range(20), run.messages(topic), strict=False):
                fields = run.deserialize(each)
                fields.header.frame_id += "_" * (n // 2)
                if topic == "/imu/data_raw" and n >= 18:
                    name = ("angular_velocity", "linear_acceleration")[n - 18]
                    setattr(fields, f"{name}_covariance", -np.ones(9))
                data = typestore(each.type).serialize_cdr(fields, each.type, little_endian=n % 2)
                writer.bag(topic[-3:]).write(topic, each.type, each.stamp_ns, bytes(data))
    with open_run(tmp_path / "run") as run:
        assert np.array_equal(read_navigation(run, Sources()).samples, heard.samples[:18])


def test_a_damaged_sample_is_read_as_rosbags_reads_it_or_left_to_that(path):
    with open_run(path) as run:
        message = next(run.messages("/imu/data_raw"))
        whole, kind = bytes(message.data), message.type
    rng, taken = np.random.default_rng(0), 0
    for _ in range(3000):
        data, at = bytearray(whole), rng.integers(rng.choice([32, len(whole)]))
        data[at : at + rng.choice([0, 1, 1, 8, 999])] = rng.bytes(rng.choice([0, 1, 1, 8]))
        if unpacked := navigation._unpacked(bytes(data)):
            data[16 : 16 + data[12]] = b"x" * (data[12] - 1) + b"\0"  # the frame's name is not read
            imu, taken = typestore(kind).deserialize_cdr(bytes(data), kind), taken + 1
            rates, forces = imu.angular_velocity, imu.linear_acceleration
            values = [rates.x, rates.y, rates.z, imu.angular_velocity_covariance[0]]
            values += [forces.x, forces.y, forces.z, imu.linear_acceleration_covariance[0]]
            np.testing.assert_equal(unpacked, (nanoseconds(imu.header.stamp), values))
    assert 300 < taken < 2700


def test_the_imus_time_offset_is_added_to_its_stamps(path, heard, tmp_path):
    shutil.copytree(path, copy := tmp_path / "run")
    with open_run(path) as run:
        add_calibration(copy, replace(run.calibration, time_offsets_ns={"/imu/data_raw": -(10**7)}))
    with open_run(copy) as run:
        shifted = read_navigation(run, Sources())
    assert np.array_equal(shifted.samples["stamp_ns"], heard.samples["stamp_ns"] - 10**7)
    assert np.array_equal(shifted.fixes, heard.fixes)


def test_python_gives_a_pose_and_its_covariance_at_any_stamp(after_long_outage, exact, tmp_path):
    poses = after_long_outage
    with create_run(tmp_path / "run") as writer:
        writer.add_truth(Truth(poses))
    before, after = poses.covariances[60:62]
    stamp_ns = int(before["stamp_ns"]) + 25_000_000
    with open_run(tmp_path / "run") as run:
        pose = run.pose_at(stamp_ns)
        assert [run.pose_at(ns) for ns in (-1, START_NS + 30 * S, 10**30)] == [None] * 3
    true = poses_at(exact.trajectory, np.array([stamp_ns]))[0]
    assert pose.frame_id == "base_link"
    assert pose.world_from_body == pytest.approx(true, abs=0.02)
    assert after["covariance"][0, 0] > pose.covariance[0, 0] > before["covariance"][0, 0]
    assert np.allclose(4 * pose.covariance, 3 * before["covariance"] + after["covariance"], atol=0)
