"""A made-up harbour whose truth is a formula, as a run and as the outputs that answer it."""

import numpy as np
from scipy.spatial.transform import Rotation

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 100_000_000
FRAMES = 31
SIZE, FOCAL_PX = (160, 120), 100.0
TOPICS = {"camera": "/camera/image", "lidar": "/points", "radar": "/radar/scan"}

# Each vessel's start, velocity and yaw. The second is in the recorded picture throughout, but never
# in a crop of half its width. The last is astern.
VESSELS = {
    1: ((1040.0, 2003.0, 1.0), (3.0, 0.5, 0.0), 0.2),
    2: ((1080.0, 2054.0, 1.0), (3.0, 4.0, 0.0), -2.0),
    3: ((1200.0, 1985.0, 1.0), (0.0, 0.0, 0.0), 3.0),
    4: ((930.0, 2000.0, 1.0), (-2.0, 1.0, 0.0), 1.0),
}
HULL_M = (9.0, 3.0, 2.0)
# A quay ahead, wider than any view of it.
QUAY_M = np.array([(1060.0, 2000.0 + y, z) for y in range(-60, 61) for z in range(4)])


def pose(position, angles_rad):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", angles_rad).as_matrix(), position
    return matrix


MOUNTS = {
    "base_link": np.eye(4),
    "camera": pose((4.0, 0.5, 2.5), (-np.pi / 2, 0, -np.pi / 2)),
    "lidar": pose((1.0, 0.0, 4.0), (0, 0, 0.3)),
    "radar": pose((-2.0, 0.0, 5.0), (0, 0, -1.0)),
}


def world_from(frame, time_s):
    boat = pose((1000 + 5 * time_s, 2000 + time_s, 0), (0.03 * np.sin(time_s), 0, 0.02 * time_s))
    return boat @ MOUNTS[frame]


def seen_from(frame, time_s, points_m):
    matrix = world_from(frame, time_s)
    return (np.asarray(points_m) - matrix[:3, 3]) @ matrix[:3, :3]


def centre_m(track, time_s):
    start_m, velocity_m_s, _ = VESSELS[track]
    return np.array(start_m) + np.array(velocity_m_s) * time_s


def box_in(frame, track, time_s):
    """Its centre and quaternion."""
    turn = world_from(frame, time_s)[:3, :3].T @ pose(0, (0, 0, VESSELS[track][2]))[:3, :3]
    return seen_from(frame, time_s, centre_m(track, time_s)), Rotation.from_matrix(turn).as_quat()


def sweep_m(time_s):
    """The quay, then the middle of each vessel."""
    return seen_from("lidar", time_s, [*QUAY_M, *(centre_m(each, time_s) for each in VESSELS)])


def harbour_truth(**changes):
    """Boxes are labelled on every fifth frame."""
    from reeds_ros import truth
    from reeds_ros.geometry import Trajectory
    from reeds_ros.truth.records import POINT_FLOW

    stamps_ns = START_NS + PERIOD_NS * np.arange(FRAMES)
    path = Trajectory(stamps_ns, np.array([world_from("base_link", n / 10) for n in range(FRAMES)]))
    boxes = [
        (stamps_ns[n], 1, track, centre_m(track, n / 10), HULL_M, VESSELS[track][2], False)
        for n in range(0, FRAMES, 5)
        for track in VESSELS
    ]

    def flow(n):
        rows = np.zeros(len(QUAY_M) + len(VESSELS), POINT_FLOW)
        rows["flow_m"] = sweep_m((n + 1) / 10) - sweep_m(n / 10)
        rows["foreground"][-4:], rows["moving"][-4:] = True, (True, True, False, True)
        return rows

    kind, made = truth.MapKind.SCENE_FLOW, "a formula"
    parts = {
        "poses": truth.PoseTruth("base_link", path),
        "boxes_3d": truth.Box3DTruth(
            {1: "boat"}, stamps_ns[::5], np.array(boxes, truth.BOX_3D), made
        ),
        "maps": [truth.MapTruth(kind, TOPICS["lidar"], stamps_ns[1:], flow, made, stamps_ns[:-1])],
        "surface": truth.SurfaceTruth(QUAY_M, made),
    }
    return truth.Truth(**parts | changes)


def harbour_run(path, truth=None):
    from scoring_fixtures import make
    from small_runs import cloud

    from reeds_ros.codec import FrameFormat
    from reeds_ros.geometry import Camera
    from reeds_ros.log import Calibration, Transform
    from reeds_ros.log.messages import POINT_CLOUD, RADAR_SCAN, header_message, serialize
    from reeds_ros.log.run_writer import create_run

    calibration = Calibration(
        {TOPICS["camera"]: Camera.pinhole("camera", SIZE, (FOCAL_PX,) * 2, (79.5, 59.5))},
        [Transform("base_link", frame, MOUNTS[frame]) for frame in TOPICS],
    )
    with create_run(path, roles=TOPICS, calibration=calibration, simulated=True) as run:
        camera = run.camera(TOPICS["camera"], FrameFormat(*SIZE, 10))
        for n in range(FRAMES):
            at_ns = START_NS + n * PERIOD_NS
            camera.write(at_ns, np.zeros(SIZE[::-1], np.uint16))
            points = np.pad(sweep_m(n / 10), ((0, 0), (0, 1))).astype(np.float32)
            run.bag("lidar").write(TOPICS["lidar"], POINT_CLOUD, at_ns, cloud(at_ns, points))
            if n % 7 == 0:
                spoke = np.zeros(1, np.float32)
                scan = make(
                    "reeds_ros/RadarScan",
                    *(header_message(at_ns, "radar"), spoke, spoke, spoke + 250),
                    *(4, 0, [], np.zeros(4, np.uint8)),
                )
                run.bag("radar").write(TOPICS["radar"], RADAR_SCAN, at_ns, serialize(scan))
        run.add_truth(truth or harbour_truth())
    return path
