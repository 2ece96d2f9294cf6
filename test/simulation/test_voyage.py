import math

import numpy as np
import pytest
from ray_casting import RayCaster

from reeds_ros.cli import main
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run
from reeds_ros.simulation import DEMO_SECONDS, simulate
from reeds_ros.simulation.scene import build_scene

TOPIC = "/camera/image"
TWO_FRAMES_S = 0.02


@pytest.fixture(scope="module")
def run(voyage):
    with open_run(voyage) as opened:
        yield opened


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    path = tmp_path_factory.mktemp("short") / "run"
    assert main(["simulate", str(path), "--seconds", str(TWO_FRAMES_S)]) == 0
    return path


def samples(run, index):
    stamp_ns = list(run.stamps(TOPIC))[index]
    return next(pixels >> 6 for _, pixels in run.frames(TOPIC, stamp_ns, stamp_ns))


def caster(run, index):
    """Casts rays with nothing but the scene and what the run stores."""
    camera, poses = run.calibration.cameras[TOPIC], run.truth().poses
    mount = run.calibration.transform(poses.frame_id, camera.frame_id)
    pose = poses.trajectory.world_from_body[index] @ mount
    time_s = (poses.trajectory.stamps_ns[index] - run.start_ns) / 1e9
    scene = build_scene(0)
    return scene, RayCaster(scene, time_s, pose, np.reshape(camera.k, (3, 3))).cast


def grid(columns, rows):
    return np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_camera_is_the_boats(run):
    frame_format, camera = run.frame_format(TOPIC), run.calibration.cameras[TOPIC]
    assert run.simulated
    assert run.roles == {"camera": TOPIC}
    assert (frame_format.shape, frame_format.bit_depth) == ((2200, 3208), 10)
    assert math.degrees(2 * math.atan(1604 / camera.k[0])) == pytest.approx(43.2)


def test_frames_come_at_91_hz_and_on_whole_seconds(run):
    stamps_ns = np.array(list(run.stamps(TOPIC)))
    assert len(stamps_ns) == 91 * DEMO_SECONDS
    assert np.abs(np.diff(stamps_ns) - 1e9 / 91).max() < 1
    assert not (stamps_ns[::91] % 10**9).any()


def test_every_frame_has_a_pose_and_labels(run):
    truth, stamps_ns = run.truth(), list(run.stamps(TOPIC))
    assert truth.poses.frame_id == "base_link"
    assert truth.poses.trajectory.stamps_ns.tolist() == stamps_ns
    assert truth.boxes_2d[TOPIC].stamps_ns.tolist() == stamps_ns
    assert list(truth.boxes_2d[TOPIC].class_names.values()) == ["boat"]


@pytest.mark.parametrize(("index", "axis"), [(100, "rows"), (200, "columns")])
def test_edges_are_where_the_stored_pose_and_calibration_put_them(run, index, axis):
    _, shoot = caster(run, index)
    picture = samples(run, index).astype(float)
    if axis == "rows":
        lines, along = np.arange(800, 1250, 15), np.arange(3208)
        pixels, profiles = grid(along, lines), picture[lines]
    else:
        lines, along = np.arange(10, 3208, 32), np.arange(400, 1500)
        pixels, profiles = grid(along, lines)[:, ::-1], picture[400:1500, lines].T
    bodies, faces = shoot(pixels)
    surfaces = (100 * bodies + faces).reshape(profiles.shape)
    line, place = np.nonzero(np.diff(surfaces)[:, 1:-1])
    steps = np.diff(profiles) ** 2
    before, at, after = (steps[line, place + shift].mean() for shift in range(3))
    assert len(line) > 300
    assert at > 3 * max(before, after)
    assert abs(after - before) / (before + at + after) < 0.05


@pytest.mark.parametrize("index", [150, 272])
def test_boxes_bound_the_visible_part_of_each_vessel(run, index):
    scene, shoot = caster(run, index)
    labels = run.truth().boxes_2d[TOPIC]
    stored = labels.boxes["xywh_px"][labels.boxes["stamp_ns"] == labels.stamps_ns[index]]
    pixels = grid(np.arange(0, 3208, 8), np.arange(800, 1600, 8))
    bodies, _ = shoot(pixels)
    vessels = [n for n in np.unique(bodies[bodies >= 0]) if scene.bodies[n].class_name]
    assert len(stored) == len(vessels) > 0
    for number in vessels:
        coarse = pixels[bodies == number]
        low, high = np.maximum(coarse.min(0) - 48, 0), np.minimum(coarse.max(0) + 48, 3208)
        fine = grid(np.arange(low[0], high[0]), np.arange(low[1], high[1]))
        # The inside of the box decides nothing.
        fine = fine[((fine <= coarse.min(0)) | (fine >= coarse.max(0))).any(1)]
        hit = fine[shoot(fine)[0] == number]
        corners = np.hstack([stored[:, :2], stored[:, :2] + stored[:, 2:]])
        assert np.abs(corners - [*hit.min(0), *hit.max(0) + 1]).max(1).min() <= 1


def test_the_same_seed_gives_the_same_bytes_and_another_does_not(tmp_path, short, run):
    for name, seed in (("again", 0), ("other", 1)):
        simulate(tmp_path / name, seconds=TWO_FRAMES_S, seed=seed)
    assert files(short) == files(tmp_path / "again")
    with open_run(short) as first, open_run(tmp_path / "other") as other:
        assert np.array_equal(samples(first, 1), samples(run, 1))
        assert np.abs(samples(first, 0).astype(int) - samples(other, 0)).mean() > 20


def test_an_interrupted_voyage_leaves_nothing(tmp_path):
    def interrupt(_share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path / "run", seconds=1, progress=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--sensors", "camera,sonar"], 2, "no simulated sensor 'sonar'"),
        (["--sensors", "camra"], 2, "did you mean 'camera'"),
        (["--sensors", ""], 2, "at least one sensor"),
        (["--seed", "-1"], 2, "the seed -1 is outside"),
        (["--seconds", "1e12"], 1, "GB free"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(tmp_path, capsys, arguments, code, message):
    assert main(["simulate", str(tmp_path / "run"), *arguments]) == code
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seconds", [0, -1, math.nan, math.inf])
def test_a_voyage_needs_a_length(tmp_path, seconds):
    with pytest.raises(UsageError, match="cannot last"):
        simulate(tmp_path / "run", seconds=seconds)


def test_a_run_is_never_overwritten(short, capsys):
    before = files(short)
    assert main(["simulate", str(short), "--seconds", "0.1", "--seed", "2"]) != 0
    assert "exists" in capsys.readouterr().err
    assert files(short) == before
