"""The simulator's truth, against its frames, its lidar's returns and a separate ray caster."""

from collections import namedtuple

import cv2
import numpy as np
import pytest
from ray_casting import RayCaster
from scipy.spatial import KDTree

from reeds_ros.cli.dispatch import main
from reeds_ros.errors import DataError
from reeds_ros.geometry.interpolation import poses_at
from reeds_ros.log import open_run
from reeds_ros.simulation import simulate
from reeds_ros.simulation.camera import FORMAT, Viewpoint, base_from_camera, lens
from reeds_ros.simulation.picture_truth import PictureTruth
from reeds_ros.simulation.scene import build_scene
from reeds_ros.simulation.voyage import START_NS
from reeds_ros.truth import MapKind

S = 10**9
AT_NS = START_NS + S
CAMERA = "/camera/image"
SCENE = build_scene(0)


class Voyage:
    def __init__(self, run):
        self.run, self.truth = run, run.truth()

    @property
    def k(self):
        return np.reshape(self.run.calibration.cameras[CAMERA].k, (3, 3))

    def map(self, kind, stamp_ns=AT_NS):
        maps = self.truth.map(kind, CAMERA)
        return maps.load(maps.stamps_ns.tolist().index(stamp_ns))

    def frame(self, topic, stamp_ns=AT_NS):
        """Blurred a little, so that the noise does not hide a misfit."""
        ((_, pixels),) = self.run.frames(topic, stamp_ns, stamp_ns)
        return cv2.GaussianBlur(pixels.astype(np.float32) / 256, (0, 0), 0.8)

    def poses(self, frame_id, stamps_ns):
        mount = self.run.calibration.transform("base_link", frame_id)
        return poses_at(self.truth.poses.trajectory, np.atleast_1d(stamps_ns)) @ mount

    def sweep(self, stamp_ns):
        """Its points in the lidar's frame, and their stamps."""
        ((_, points),) = self.run.clouds("lidar", stamp_ns, stamp_ns)
        times_ns = stamp_ns + (points["time"] * 1e9).astype(np.int64)
        return np.column_stack([points[axis] for axis in "xyz"]), times_ns

    def in_world(self, points_m, stamps_ns):
        poses = self.poses("lidar", stamps_ns)
        return np.einsum("nij,nj->ni", poses[:, :3, :3], points_m) + poses[:, :3, 3]

    def boxes(self, stamp_ns):
        return self.truth.boxes_3d.boxes[self.truth.boxes_3d.boxes["stamp_ns"] == stamp_ns]

    @property
    def scene_flow(self):
        return self.truth.map(MapKind.SCENE_FLOW, "/lidar/packets")


@pytest.fixture(scope="module")
def small(small_voyage):
    with open_run(small_voyage) as run:
        yield Voyage(run)


def misfit(first, second, flow_px, chosen):
    """The median difference in grey levels between pixels and where the flow takes them."""
    y, x = np.indices(first.shape, np.float32)
    moved = np.nan_to_num(flow_px).astype(np.float32) + np.dstack([x, y])
    warped = cv2.remap(second, moved, None, cv2.INTER_CUBIC, borderValue=np.nan)
    textured = np.hypot(*np.gradient(first)) > 2
    assert (chosen & textured).sum() > 300
    return np.nanmedian(np.abs(warped - first)[chosen & textured])


def inside(box, points_m, margin_m):
    cos, sin = np.cos(box["yaw_rad"]), np.sin(box["yaw_rad"])
    own_m = (points_m - box["centre_m"]) @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    return (np.abs(own_m) < box["size_m"] / 2 + margin_m).all(1)


def test_depth_and_masks_are_those_of_a_ray_caster(small):
    pose = small.poses("camera_optical", AT_NS)[0]
    x, y = pixels = np.random.default_rng(0).integers(0, (800, 550), (20_000, 2)).T
    rays = np.linalg.solve(small.k, np.vstack([pixels, np.ones(len(x))])).T
    lengths = np.linalg.norm(rays, axis=1)
    caster = RayCaster(SCENE, 1.0, pose, small.k)
    range_m, bodies, _ = caster.trace(rays / lengths[:, None] @ pose[:3, :3].T)

    depth_m = small.map(MapKind.DEPTH)[y, x]
    assert np.array_equal(np.isnan(depth_m), np.isinf(range_m))
    assert np.nanmax(np.abs(depth_m * lengths / range_m - 1)) < 1e-4
    is_vessel = np.array([bool(body.class_name) for body in SCENE.bodies])[bodies] & (bodies >= 0)
    assert is_vessel.sum() > 100
    assert np.array_equal(small.map(MapKind.INSTANCES)[y, x], np.where(is_vessel, bodies + 1, 0))
    flat = (bodies < 0) & np.isfinite(range_m)
    flat_m = pose[:3, 3] + (rays[flat] * depth_m[flat, None]) @ pose[:3, :3].T
    classes = np.where(np.isinf(range_m), 2, 0)
    classes[flat] = np.abs(np.hypot(*flat_m[:, :2].T) - 170) < 35.1
    assert np.array_equal(small.map(MapKind.CLASSES)[y, x], classes)
    names = small.truth.map(MapKind.CLASSES, CAMERA).class_names
    assert names == {0: "obstacle", 1: "water", 2: "sky"}


def test_depth_agrees_with_the_lidars_returns(small):
    stamp_ns = int(small.scene_flow.stamps_ns[0])
    world_m = small.in_world(*small.sweep(stamp_ns))
    pose = small.poses("camera_optical", AT_NS)[0]
    seen = (world_m - pose[:3, 3]) @ pose[:3, :3] @ small.k.T
    x, y = np.rint(seen[:, :2] / seen[:, 2:]).astype(int).T
    shown = (seen[:, 2] > 0) & (x >= 0) & (x < 800) & (y >= 0) & (y < 550)
    errors = np.abs(small.map(MapKind.DEPTH)[y[shown], x[shown]] / seen[shown, 2] - 1)
    assert len(errors) > 5000
    assert np.nanmedian(errors) < 0.001
    assert np.mean(errors < 0.02) > 0.9


@pytest.mark.parametrize("shown", [0, 1], ids=["obstacles", "water"])
def test_disparity_takes_the_left_frame_to_the_right(small, shown):
    left, right = small.frame("left"), small.frame("right")
    disparity_px = small.map(MapKind.DISPARITY)
    chosen = small.map(MapKind.CLASSES) == shown

    def off_by(extra_px):
        flow_px = np.dstack([extra_px - disparity_px, np.zeros_like(left)])
        return misfit(left, right, flow_px, chosen)

    assert off_by(0) < 1
    assert off_by(0) < min(off_by(-0.3), off_by(0.3))


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("on_vessels", [False, True])
def test_flow_takes_a_frame_to_the_next(small, number, on_vessels):
    flows = small.truth.map(MapKind.FLOW, CAMERA)
    from_ns, flow_px = int(flows.from_ns[number]), flows.load(number)
    first, second = small.frame("camera", from_ns), small.frame("camera")
    chosen = np.isfinite(flow_px[..., 0])
    if on_vessels:
        pose = small.poses("camera_optical", from_ns)[0]
        y, x = np.nonzero(chosen & (np.indices(chosen.shape).sum(0) % 3 == 0))
        bodies, _ = RayCaster(SCENE, (from_ns - START_NS) / S, pose, small.k).cast(np.c_[x, y])
        chosen[:] = False
        chosen[y, x] = (bodies >= 0) & (bodies < 42)
    exact = misfit(first, second, flow_px, chosen)
    assert exact < 1.5
    for shift_px in ((0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)):
        assert exact < misfit(first, second, flow_px + shift_px, chosen)


def test_water_and_sky_have_no_flow(small):
    flows = small.truth.map(MapKind.FLOW, CAMERA)
    known = np.isfinite(flows.load(1)).all(2)
    assert np.mean(known == (small.map(MapKind.CLASSES) == 0)) > 0.95
    assert not known[-100:].any()


def test_masks_fill_the_boxes_of_their_tracks(small):
    boxes, instances = small.truth.boxes_2d[CAMERA], small.map(MapKind.INSTANCES)
    own = (boxes.boxes["stamp_ns"] == AT_NS) & (boxes.boxes["area_px2"] > 50)
    assert own.sum() >= 3
    for xywh_px, track_id in zip(boxes.boxes["xywh_px"][own], boxes.track_ids[own], strict=True):
        found = cv2.boundingRect((instances == track_id).view(np.uint8))
        assert np.abs(found - xywh_px).max() <= 2


def test_3d_boxes_hold_the_lidars_points_of_vessels_and_are_no_larger(small):
    stamp_ns, rows = int(small.scene_flow.from_ns[0]), small.scene_flow.load(0)
    world_m = small.in_world(*small.sweep(stamp_ns))
    boxes = small.boxes(stamp_ns)
    # A vessel goes on during the sweep, and an upright box does not roll with it.
    held = np.array([inside(box, world_m, 0.4) for box in boxes]) & (world_m[:, 2] > 0.03)
    assert rows["foreground"].sum() > 1000
    assert np.mean(held.any(0) == rows["foreground"]) > 0.999
    assert not boxes["ignored"][held.any(1)].any()
    nearest = held.sum(1).argmax()
    assert inside(boxes[nearest], world_m[held[nearest]], -0.5).mean() < 0.5
    assert np.ptp(world_m[held[nearest], 2]) == pytest.approx(boxes[nearest]["size_m"][2], abs=0.3)


def test_3d_boxes_are_at_every_frame_sweep_and_turn(small):
    stamps_ns = {*small.run.stamps("camera"), *small.run.stamps("lidar")}
    stamps_ns |= {turn.stamp_ns for turn, _ in small.run.turns("radar")}
    assert small.truth.boxes_3d.stamps_ns.tolist() == sorted(stamps_ns)
    boxes, seen = small.boxes(AT_NS), np.unique(small.map(MapKind.INSTANCES))[1:]
    assert not boxes["ignored"][np.isin(boxes["track_id"], seen)].any()
    assert len(boxes) == 42


def test_a_vessel_that_no_sensor_sees_is_ignored(tmp_path):
    simulate(tmp_path / "run", seconds=0.1, sensors=["lidar"], truth=["boxes_3d"])
    with open_run(tmp_path / "run") as run:
        voyage = Voyage(run)
        world_m, boxes = voyage.in_world(*voyage.sweep(START_NS)), voyage.boxes(START_NS)
    struck = [inside(box, world_m[world_m[:, 2] > 0.03], 0.4).any() for box in boxes]
    assert 5 < sum(struck) < 37
    assert (~boxes["ignored"]).tolist() == struck
    assert not voyage.truth.maps
    assert voyage.truth.surface is None


def test_scene_flow_leads_onto_the_next_sweep(small):
    flows = small.scene_flow
    assert np.abs(flows.stamps_ns - START_NS - [S, 2 * S]).max() < S // 20
    first_ns, second_ns, rows = int(flows.from_ns[0]), int(flows.stamps_ns[0]), flows.load(0)
    first_m, times_ns = small.sweep(first_ns)
    assert len(rows) == len(first_m)
    was_m = small.in_world(first_m, times_ns)
    known = np.isfinite(rows["flow_m"]).all(1)
    assert np.abs(was_m[~known, 2]).max() < 0.03 < np.abs(was_m[known, 2]).min() + 0.02

    first_m, times_ns, was_m, rows = first_m[known], times_ns[known], was_m[known], rows[known]
    is_m = small.in_world(first_m + rows["flow_m"], times_ns + second_ns - first_ns)
    moved_m = np.linalg.norm(is_m - was_m, axis=1)
    assert moved_m[~rows["foreground"]].max() < 0.005
    clear = np.abs(moved_m - 0.05) > 0.005
    assert np.array_equal(rows["moving"][clear], moved_m[clear] > 0.05)

    fast = moved_m > 0.25
    assert fast.sum() > 300
    second = KDTree(small.in_world(*small.sweep(second_ns)))
    onto_m, unmoved_m = (second.query(each[fast])[0].mean() for each in (is_m, was_m))
    assert onto_m < 0.7 * unmoved_m
    before, after = small.boxes(first_ns), small.boxes(second_ns)
    busiest = np.argmax([inside(box, was_m[fast], 0.4).sum() for box in before])
    own = inside(before[busiest], was_m, 0.4)
    shift_m = after["centre_m"][busiest] - before["centre_m"][busiest]
    assert (is_m - was_m)[own].mean(0) == pytest.approx(shift_m, abs=0.02)


def test_the_surface_is_what_was_seen_of_what_stands_still(small):
    surface_m = small.truth.surface.points_m
    tree, rows = KDTree(surface_m), small.scene_flow.load(1)[::10]
    world_m = small.in_world(*small.sweep(int(small.scene_flow.from_ns[1])))[::10]
    gaps_m, solid = tree.query(world_m)[0], np.isfinite(rows["flow_m"]).all(1)
    assert gaps_m[solid & ~rows["foreground"]].max() < 0.4
    assert gaps_m[rows["foreground"]].min() > 1

    eye = small.poses("lidar", AT_NS)[0]
    # A little lower, or a ray to the very top of a wall could pass over it.
    offsets_m = surface_m[:: len(surface_m) // 2000] - eye[:3, 3] - (0, 0, 0.003)
    distances_m = np.linalg.norm(offsets_m, axis=1)
    cast_m = RayCaster(SCENE, 1.0, eye, np.eye(3)).trace(offsets_m / distances_m[:, None])[0]
    assert (cast_m < distances_m + 0.05).all(), "a point lies in the air"
    assert np.mean(cast_m > distances_m - 0.02) > 0.7


def test_each_standard_rate_has_a_flow_and_a_depth_before_each_whole_second():
    view = Viewpoint("camera", lens("camera", FORMAT), base_from_camera())
    stamps_ns = START_NS + np.array([view.time_ns(index) for index in range(92)])
    depths, flows = PictureTruth(SCENE, view, START_NS, 92).maps(["flow", "depth"])
    befores = [np.abs(stamps_ns - (AT_NS - S / hz)).argmin() for hz in (10, 30, 91)]
    assert flows.from_ns.tolist() == stamps_ns[befores].tolist()
    assert flows.stamps_ns.tolist() == [AT_NS] * 3
    assert depths.stamps_ns.tolist() == [START_NS, *stamps_ns[befores], AT_NS]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--truth", "dept"], "no simulated truth 'dept'; did you mean 'depth'"),
        (["--truth", "depth,disparity"], "disparity needs the sensor stereo"),
        (["--truth", "none,depth"], "'none' cannot go with another"),
        (["--truth", "depth", "--live"], "leave --truth out"),
    ],
)
def test_a_wrong_truth_is_refused(tmp_path, capsys, arguments, message):
    assert main(["simulate", str(tmp_path / "run"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_disk_must_have_room_for_the_truth(tmp_path, monkeypatch):
    usage = namedtuple("usage", "free")(8_000_000)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    with pytest.raises(DataError, match="simulate fewer seconds"):
        simulate(tmp_path / "run", seconds=0.01)
    simulate(tmp_path / "run", seconds=0.01, truth=["none"])
    with open_run(tmp_path / "run") as run:
        truth = run.truth()
    assert (truth.maps, truth.boxes_3d, truth.surface) == ((), None, None)
    assert len(truth.boxes_2d[CAMERA].track_ids)
