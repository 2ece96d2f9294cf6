"""Every sensor of a simulated run, as its real driver stored it, against the run's truth."""

from functools import cache
from itertools import accumulate

import av
import numpy as np
import pytest
import velodyne_decoder
from ray_casting import RayCaster
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, Slerp

from reeds_ros.cli import main
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.tally import TallySink
from reeds_ros.log import open_run
from reeds_ros.simulation import devices, simulate
from reeds_ros.simulation.instruments.ais import stations
from reeds_ros.simulation.instruments.engine import depth_m
from reeds_ros.simulation.instruments.weather import wind_m_s
from reeds_ros.simulation.outfit import Outfit
from reeds_ros.simulation.scene import build_scene
from reeds_ros.simulation.voyage import START_NS

SEED, SECONDS = 5, 2
SCENE = build_scene(SEED)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("outfit") / "run"
    options = ["--seed", str(SEED), "--seconds", str(SECONDS)]
    sensors = "lidar,radar,gnss,imu,ais,weather,engine"
    assert main(["simulate", str(path), *options, "--sensors", sensors]) == 0
    with open_run(path) as opened:
        yield opened


def stored(run, topic):
    return [run.deserialize(message) for message in run.messages([topic])]


def time_s(stamp):
    return (stamp.sec * 10**9 + stamp.nanosec - START_NS) / 1e9


def times_s(messages):
    return np.array([time_s(message.header.stamp) for message in messages])


def xyz(vectors):
    return np.array([(each.x, each.y, each.z) for each in vectors])


def pose(run, frame_id, at_s):
    """The rotation and the position of a frame, from the stored truth and calibration alone."""
    rotations, positions_m = _path(run, frame_id)
    return rotations(at_s), positions_m(at_s)


@cache
def _path(run, frame_id):
    truth = run.truth().poses.trajectory
    known_s = (truth.stamps_ns - START_NS) / 1e9
    poses = truth.world_from_body @ run.calibration.transform("base_link", frame_id)
    rotations = Rotation.from_matrix(poses[:, :3, :3])
    return Slerp(known_s, rotations), CubicSpline(known_s, poses[:, :3, 3])


def velocity_m_s(run, frame_id, at_s):
    return (pose(run, frame_id, at_s + 1e-3)[1] - pose(run, frame_id, at_s - 1e-3)[1]) / 2e-3


def east_north_m(latitude_deg, longitude_deg):
    """By the lengths of a degree at the origin. Within the channel that is good to 2 cm."""
    return np.transpose([(longitude_deg - 11.4) * 59_954.3, (latitude_deg - 57.5) * 111_368.6])


def turn_rad(angles_rad):
    return np.abs(np.angle(np.exp(1j * np.asarray(angles_rad))))


def test_the_run_is_whole_and_marked_and_its_truth_covers_it(run):
    stamps_ns = run.truth().poses.trajectory.stamps_ns
    assert main(["verify", str(run.path)]) == 0
    assert run.simulated
    assert run.roles == {
        "lidar": "/lidar/packets",
        "radar": "/radar/spokes",
        "imu": "/imu/data_raw",
    }
    assert stamps_ns[0] <= run.start_ns < run.end_ns <= stamps_ns[-1]
    assert not list(run.gaps())
    clocks = [each for topic in run.streams if "clock" in topic for each in stored(run, topic)]
    assert [(each.source, each.locked) for each in clocks] == [(5, True)] * 7
    assert not any(run.unlocked_spans(topic) for topic in run.streams)
    counts = {"/imu/data_raw": 1000, "/gnss/fix": 50, "/lidar/packets": 10, "/engine/rudder": 10}
    assert {topic: run.streams[topic].messages / SECONDS for topic in counts} == counts


@pytest.mark.parametrize(
    "sensors", [["lidar", "radar"], ["gnss", "imu", "ais", "weather", "engine"]]
)
def test_no_driver_rejects_anything(sensors):
    rig = Outfit(sensors).rig
    for name, settings in rig.devices.items():
        driver = driver_class(settings.driver)(name, settings, sink := TallySink(), Context())
        for sent in devices.instrument(rig, name, SCENE, START_NS, live=False).until(7 * 10**8):
            driver.feed(sent.data, START_NS + sent.time_ns)
        driver.disconnect()
        assert (name, bool(sink.written), sink.rejected) == (name, True, {})


def test_lidar_points_lie_on_the_surfaces_as_they_were_at_each_point_s_time(run):
    packets = stored(run, "/lidar/packets")[12].packets
    decoder = velodyne_decoder.ScanDecoder(velodyne_decoder.Config(max_range=400))
    stamps, cloud = decoder.decode(
        velodyne_decoder.PacketVector(
            velodyne_decoder.VelodynePacket(START_NS / 1e9 + time_s(each.stamp), each.data)
            for each in packets
        )
    )
    at_s = stamps.device - START_NS / 1e9 + cloud[:, 4].astype(float)
    rotation, origin_m = pose(run, "lidar", at_s)
    points_m = rotation.apply(cloud[:, :3].astype(float)) + origin_m
    near_water = (np.abs(points_m[:, 2]) < 0.03) & (cloud[:, 3] < 6)
    assert 20 < near_water.sum() < 0.02 * len(cloud)
    assert np.linalg.norm(cloud[:, :3], axis=1).max() > 250
    errors_m, on_vessels = [], 0
    for moment_s in np.linspace(at_s.min() + 0.002, at_s.max() - 0.002, 12):
        own = np.flatnonzero(np.abs(at_s - moment_s) < 1.5e-4)
        eye = np.eye(4)
        eye[:3, 3] = origin_m[own].mean(0)
        ranges_m = np.linalg.norm(rays := points_m[own] - eye[:3, 3], axis=1)
        caster = RayCaster(SCENE, moment_s, eye, np.eye(3))
        true_m, bodies, _ = caster.trace(rays / ranges_m[:, None])
        errors_m += list(np.abs(true_m - ranges_m))
        on_vessels += sum(n >= 0 and SCENE.bodies[n].class_name == "boat" for n in bodies)
    assert on_vessels > 100
    assert np.median(errors_m) < 0.01
    assert np.mean(np.array(errors_m) < 0.05) > 0.97


def test_radar_echoes_in_the_channel_are_at_vessels_and_near_vessels_have_echoes(run):
    vessels, nearest_m, aimed_m = [body for body in SCENE.bodies if body.class_name], [], []
    for message in stored(run, "/radar/spokes"):
        spoke = message.data[8 : 8 + 536]
        angle, _, quarters_m = spoke[8:14].view("<u2")
        levels = np.column_stack([spoke[24:] & 15, spoke[24:] >> 4]).ravel()
        ranges_m = (np.flatnonzero(levels > 8) + 0.5) / 1024 * quarters_m / 4
        rotation, origin_m = pose(run, "radar", at_s := time_s(message.header.stamp))
        ahead = rotation.apply([np.cos(angle * np.pi / 2048), -np.sin(angle * np.pi / 2048), 0])
        echoes_m = origin_m[:2] + np.outer(ranges_m, ahead[:2])
        afloat_m = echoes_m[np.abs(np.hypot(*echoes_m.T) - 170) < 28]
        places_m = np.array([body.motion.position_m(at_s)[:2] for body in vessels])
        apart_m = np.linalg.norm(afloat_m[:, None] - places_m, axis=2)
        nearest_m += list(apart_m.min(1))
        # Any nearer, and a vessel may pass under the beam.
        distances_m = np.linalg.norm(places_m - origin_m[:2], axis=1)
        aside_m = np.linalg.norm(origin_m[:2] + np.outer(distances_m, ahead[:2]) - places_m, axis=1)
        for number in np.flatnonzero((aside_m < 1.5) & (distances_m > 20) & (distances_m < 70)):
            aimed_m.append(apart_m[:, number].min(initial=np.inf))
    assert len(aimed_m) > 0
    assert max(aimed_m) < 6
    assert len(nearest_m) > 50
    assert max(nearest_m) < 8


def test_fixes_attitudes_and_velocities_are_those_of_the_antenna(run):
    fixes, attitudes, twists = (stored(run, f"/gnss/{n}") for n in ("fix", "attitude", "velocity"))
    places = np.array([(fix.latitude, fix.longitude, fix.altitude) for fix in fixes])
    rotation, true_m = pose(run, "gnss", at_s := times_s(fixes))
    found_m = np.column_stack([east_north_m(*places.T[:2]), places[:, 2] - 37])
    assert np.abs(found_m - true_m).max() < 0.06
    assert np.abs((found_m - true_m).mean(0)).max() < 0.015
    found = Rotation.from_quat([(q.x, q.y, q.z, q.w) for q in (a.orientation for a in attitudes)])
    assert np.degrees((found.inv() * rotation).magnitude()).max() < 0.15
    velocities_m_s = xyz(each.twist.twist.linear for each in twists)
    assert np.abs(velocities_m_s - velocity_m_s(run, "gnss", at_s)).max() < 0.05
    # The first solution comes before the first GGA.
    assert {status.quality for status in stored(run, "/gnss/status")[1:]} == {4}


def test_integrating_the_imu_on_a_turning_earth_follows_the_truth(run):
    samples = stored(run, "/imu/data_raw")
    at_s = times_s(samples)
    rates = xyz(sample.angular_velocity for sample in samples)
    truth, true_m = pose(run, "imu", at_s)
    steps = Rotation.from_rotvec((rates[1:] + rates[:-1]) / 2 * np.diff(at_s)[:, None]).as_matrix()
    in_space = Rotation.from_matrix(
        list(accumulate(steps, np.matmul, initial=truth[0].as_matrix()))
    )
    spin_rad_s = 7.292115e-5 * np.array([0, np.cos(np.radians(57.5)), np.sin(np.radians(57.5))])
    attitude = Rotation.from_rotvec(-np.outer(at_s - at_s[0], spin_rad_s)) * in_space
    assert (attitude[-1].inv() * truth[-1]).magnitude() < 3e-5
    assert (in_space[-1].inv() * truth[-1]).magnitude() > 1e-4

    forces = attitude.apply(xyz(sample.linear_acceleration for sample in samples))
    velocities = cumulative_trapezoid(forces - (0, 0, 9.817), at_s, axis=0, initial=0)
    velocities += velocity_m_s(run, "imu", at_s[0])
    moved_m = trapezoid(velocities, at_s, axis=0)
    assert moved_m == pytest.approx(true_m[-1] - true_m[0], abs=0.02)
    noise = np.diff(rates, 2, axis=0).std(0) / np.sqrt(6)
    assert noise == pytest.approx([np.radians(0.012) / 60 * np.sqrt(1000)] * 3, rel=0.1)


def test_ais_reports_are_at_vessels_and_name_none(run):
    reports = [each for each in stored(run, "/ais/vessels") if np.isfinite(each.latitude_deg)]
    assert len({report.pseudonym for report in reports}) == len(reports) >= 6
    for report, station in zip(reports, stations(SCENE), strict=False):
        true = station.course.world_from_body(float(report.fix_second))
        place_m = east_north_m(report.latitude_deg, report.longitude_deg)
        assert place_m == pytest.approx(true[:2, 3], abs=0.2)
        assert report.speed_m_s == pytest.approx(abs(station.course.speed_m_s), abs=0.03)
        assert turn_rad(report.heading_enu_rad - np.arctan2(true[1, 0], true[0, 0])) < 0.01
        if not station.course.speed_m_s:
            assert np.isnan(report.course_enu_rad)
            continue
        assert turn_rad(report.course_enu_rad - report.heading_enu_rad) < 0.01
        turning_rad_s = station.course.speed_m_s / station.course.radius_m
        assert report.yaw_rate_rad_s == pytest.approx(turning_rad_s, rel=0.05)
    assert not any(
        b"SIMULATED " in bytes(message.data) for message in run.messages(["/ais/vessels"])
    )


def test_the_apparent_wind_is_the_true_wind_less_the_boat_s_motion(run):
    winds = stored(run, "/weather/wind")
    assert {wind.reference for wind in winds} == {0, 1, 3}
    for wind in winds:
        at_s = time_s(wind.header.stamp) // 0.5 * 0.5  # It takes a while to tell.
        air_m_s = wind_m_s(SCENE, at_s)
        if wind.reference == 0:
            air_m_s -= velocity_m_s(run, "weather", at_s)
        if wind.reference != 3:
            air_m_s = pose(run, "weather", at_s)[0].inv().apply(air_m_s)
        told_m_s = -wind.speed_m_s * np.array([np.cos(wind.from_rad), np.sin(wind.from_rad)])
        assert told_m_s == pytest.approx(air_m_s[:2], abs=0.06)
    assert stored(run, "/weather/pressure")[0].fluid_pressure == pytest.approx(101_400)
    assert stored(run, "/weather/temperature")[0].temperature == pytest.approx(16.5)
    assert stored(run, "/weather/humidity")[0].relative_humidity == pytest.approx(0.68)


def test_the_engine_the_rudder_and_the_sounder_follow_the_boat(run):
    def readings(leaf, name):
        own = [each for each in stored(run, f"/engine/{leaf}") if name in each.names]
        assert own
        return times_s(own), np.array([each.values[each.names.index(name)] for each in own])

    at_s, rpm = readings("engine", "speed_rpm")
    speeds_m_s = np.hypot(*velocity_m_s(run, "base_link", at_s).T[:2])
    assert rpm == pytest.approx(300 * speeds_m_s, abs=1)
    at_s, heading_rad = readings("heading", "heading_enu_rad")
    yaw_rad = pose(run, "base_link", at_s)[0].as_euler("ZYX")[:, 0]
    assert turn_rad(heading_rad - yaw_rad).max() < 1e-3
    to_port_rad_s = np.gradient(np.unwrap(yaw_rad), at_s)
    assert readings("rudder", "to_port_rad")[1] == pytest.approx(1.5 * to_port_rad_s, abs=0.015)
    at_s, depths_m = readings("depth", "depth_m")
    true_m = [depth_m(*place_m[:2]) for place_m in pose(run, "base_link", at_s)[1]]
    assert depths_m == pytest.approx(true_m, abs=0.02)


def test_the_same_seed_gives_the_same_revision(tmp_path):
    for name in ("first", "second"):
        simulate(tmp_path / name, seconds=0.1, sensors=["lidar", "imu", "ais", "gnss", "radar"])
    with open_run(tmp_path / "first") as first, open_run(tmp_path / "second") as second:
        assert (first.revision, first.truth_hash) == (second.revision, second.truth_hash)


def test_all_adds_a_stereo_partner_a_colour_camera_and_video(tmp_path):
    simulate(tmp_path / "run", seconds=0.01, seed=SEED, sensors=["all"])
    with open_run(tmp_path / "run") as run:
        assert (run.roles["left"], run.roles["right"]) == ("/camera/image", "/stereo/image")
        assert run.frame_format("/colour/image").layout == "rggb"
        right = run.calibration.cameras["/stereo/image"]
        left_from_right = run.calibration.transform("camera_optical", right.frame_id)
        assert left_from_right[:3, 3] == pytest.approx([-right.p[3] / right.p[0], 0, 0])
        boxes = run.truth().boxes_2d
        seen, partner = (boxes[run.roles[role]].boxes["xywh_px"] for role in ("left", "right"))
        places_m = np.array([body.motion.position_m(0.0) for body in SCENE.bodies[:42]])
        rotation, eye_m = pose(run, "camera_optical", 0.0)
        ahead_m = rotation.inv().apply(places_m - eye_m)
        whole = (seen[:, 0] > 100) & (seen[:, 0] + seen[:, 2] < 3200)
        box = seen[whole][0]
        bearing = (box[0] + box[2] / 2 - right.k[2]) / right.k[0]
        depth = ahead_m[np.argmin(np.abs(np.arctan2(*ahead_m.T[[0, 2]]) - np.arctan(bearing))), 2]
        shift_px = box[0] - partner[np.argmin(np.abs(partner - box).sum(1)), 0]
        assert shift_px == pytest.approx(-right.p[3] / depth, rel=0.2)
        (video,) = stored(run, "/video/video")
    decoder = av.CodecContext.create("h264", "r")
    (frame,) = [*decoder.decode(av.Packet(video.data.tobytes())), *decoder.decode(None)]
    assert (frame.width, frame.height) == (1280, 720)
    assert frame.to_ndarray(format="gray").std() > 20
