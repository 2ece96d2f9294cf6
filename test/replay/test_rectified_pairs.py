"""What is lent of a stereo pair with distorting lenses on crooked mounts, and how it is scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pair_probes
import pytest
from bag_player import playing
from boats import PATIENCE_S, Running
from by_hand import HandNode, picked
from probes import digest
from scipy.spatial.transform import Rotation
from small_runs import Evaluation, stamp_ns

from reeds_ros.calibration.stereo import rectified
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.geometry.vignette import Vignette
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.presets.pixels import Form
from reeds_ros.simulation.optics import BRIGHT, Checkerboard, Optics
from reeds_ros.truth import PoseTruth, Truth

SIZE, FRAMES, PRESET = (480, 360), 4, "400x280@native"
ROLES = {"left": "/left/image", "right": "/right/image"}
VIGNETTE = Vignette((-0.9, 0.2, 0, 0, 0.1, -0.05, 0, 0))
PROBES = Path(pair_probes.__file__)
LATE_NS = 20_000_000


def pose(degrees, metres):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:3, 3] = metres
    return matrix


def lens(name, focal_px, centre_px, k1):
    camera = Camera.pinhole(name, SIZE, (focal_px, focal_px), centre_px)
    return replace(camera, d=(k1, 0.03, 0.001, -0.001, 0.0))


CAMERAS = {
    "/left/image": lens("left", 420, (236, 184), -0.2),
    "/right/image": lens("right", 430, (245, 176), -0.15),
}
MOUNTS = {"left": pose((1, -2, 2), (0, 0, 0)), "right": pose((-2, 1, -1), (0.2, 0.015, -0.01))}
RIG = Calibration(
    CAMERAS,
    [Transform("base_link", name, mount) for name, mount in MOUNTS.items()],
    {"/left/image": LATE_NS},
    {"/left/image": VIGNETTE},
)


def board_from_base(time_s):
    return pose((195, 20 - 60 * time_s, 3), (0.45 - 2.5 * time_s, -0.3, 1.5))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its calibration has lenses and mounts, but no R or P for the pair."""
    path = tmp_path_factory.mktemp("pair") / "run"
    places_px = np.dstack(np.meshgrid(*map(np.arange, SIZE)))
    with create_run(path, roles=ROLES, calibration=RIG) as writer:
        for topic, camera in CAMERAS.items():
            frames, optics = writer.camera(topic, FrameFormat(*SIZE, 10)), Optics(camera)
            for index in range(FRAMES):
                light = np.full(SIZE[::-1], 0.4, np.float32)
                seen_from = board_from_base(index / 20 + LATE_NS / 1e9) @ MOUNTS[camera.frame_id]
                optics.paint(light, Checkerboard(8, 5, 0.1, 0.05), np.linalg.inv(seen_from))
                light *= VIGNETTE.shares(places_px, SIZE)
                frames.write(stamp_ns(index), (1023 * light).round().astype(np.uint16))
        ticks = np.arange(-5, 30)
        poses = np.array([board_from_base(tick / 100) for tick in ticks])
        path_taken = Trajectory(stamp_ns(0) + ticks * 10**7, poses)
        writer.add_truth(Truth(poses=PoseTruth("base_link", path_taken)))
    return path


@pytest.fixture(scope="module")
def evaluated(run):
    probes = {name: name for name in ("Raw", "Rectified")}
    return Evaluation(
        run,
        run.with_name("out"),
        probes,
        PROBES,
        presets=[PRESET, "source@native"],
        options={"align": "none"},
    )


def test_a_rectified_pair_shares_rows_and_its_camera_info_gives_true_depths(evaluated):
    notes = evaluated.notes("Rectified", PRESET)
    assert len(notes) == FRAMES
    for note in notes:
        (left_px, right_px), (k, right_k) = np.array(note["corners_px"]), note["k"]
        assert np.abs(left_px[:, 1] - right_px[:, 1]).max() < 0.1
        assert (k, note["d"], note["r"]) == (right_k, [[0] * 5] * 2, [list(Camera.r)] * 2)
        depths_m = -note["p"][1][3] / (left_px[:, 0] - right_px[:, 0])
        rays = np.c_[left_px, np.ones(len(left_px))] @ np.linalg.inv(np.reshape(k, (3, 3))).T
        across_m = np.linalg.norm(rays[0] * depths_m[0] - rays[-1] * depths_m[-1])
        assert across_m == pytest.approx(np.hypot(0.6, 0.3), abs=0.002)
        assert note["frame_ids"] == ["left_rectified", "right_rectified"]
        assert set(note["frame_ids"]) <= set(note["children"])


def test_a_pose_of_the_rectified_camera_is_scored_as_that_and_at_its_true_time(run, evaluated):
    turn = np.reshape(rectified(RIG, *ROLES.values()).cameras["/left/image"].r, (3, 3))
    assert np.degrees(Rotation.from_matrix(turn).magnitude()) > 2
    metrics = evaluated.row("Rectified", PRESET)["metrics"]
    assert metrics["ate_rmse_deg"] < 0.1
    assert metrics["ate_rmse_m"] < 0.003  # the stamps alone are 5 cm behind


def test_a_task_with_truth_in_raw_pixels_gets_the_frames_as_recorded(run, evaluated):
    with open_run(run) as opened:
        stored = [digest((pixels >> 8).astype(np.uint8)) for _, pixels in opened.frames("right")]
    notes = evaluated.notes("Raw")
    assert [note["digests"][1] for note in notes] == stored
    assert (notes[0]["frame_ids"], notes[0]["d"][0][0]) == (["left", "right"], -0.2)


@pytest.mark.parametrize("name", ["Raw", "Rectified"])
def test_dividing_by_the_vignette_of_a_frame_evens_its_light(evaluated, name):
    notes = evaluated.notes(name, PRESET)
    whites, shares = (np.ravel([note[key] for note in notes]) for key in ("whites", "shares"))
    assert np.ptp(shares) > 0.1
    assert whites / shares == pytest.approx(BRIGHT * 255, rel=0.006)
    assert not notes[0]["right_has_vignette"]


@pytest.mark.usefixtures("own_network")
def test_nodes_started_by_hand_or_fed_from_topics_get_the_same(run, evaluated, tmp_path):
    keys = "digests", "frame_ids", "k", "p", "shares"
    expected = picked(evaluated.notes("Rectified", PRESET), *keys)
    with (
        HandNode(tmp_path / "node.log", "pair_probes.Rectified", preset=PRESET) as node,
        Running(tmp_path / "replay.log", "replay", run, "--lock-step", "--wait-for", 1) as replay,
    ):
        assert replay.process.wait(PATIENCE_S) == 0
        assert node.notes(*keys) == expected
    with playing(run, "--wait-for", *ROLES.values()):
        probes = {"Rectified": "Rectified"}
        paced = Evaluation(run, tmp_path / "out", probes, PROBES, presets=PRESET, from_topics=True)
    heard = picked(paced.notes("Rectified", PRESET), *keys)
    assert heard
    assert all(each in expected for each in heard)


def test_stated_r_and_p_hold_and_what_is_rectified_already_is_left_alone():
    stated = replace(rectified(RIG, *ROLES.values()), transforms=[])
    assert StereoPair(stated, ROLES).rectified("right", "/right/image") == StereoPair(
        RIG, ROLES
    ).rectified("right", "/right/image")

    topics = {role: f"/{role}/image_rect" for role in ROLES}
    by_ros = Calibration(dict(zip(topics.values(), stated.cameras.values(), strict=True)))
    found = StereoPair(by_ros, topics).rectified("left", "/left/image_rect")
    assert (found.lens, any(found.camera.d)) == (None, False)

    pinholes = {t: Camera.pinhole(r, SIZE, (400, 400), (240, 180)) for r, t in ROLES.items()}
    level = Calibration(pinholes, [Transform("left", "right", pose((0, 0, 0), (0.5, 0, 0)))])
    found = StereoPair(level, ROLES).rectified("right", "/right/image")
    assert found == (Camera.pinhole("right", SIZE, (400, 400), (240, 180), 0.5), None)


@pytest.mark.parametrize(
    ("right_mount", "cause"),
    [
        (pose((0, 0, 0), (-0.5, 0, 0)), "not to the right"),
        (pose((0, 0, 0), (0, 0.5, 0)), "not to the right"),
        (pose((0, 90, 0), (0.5, 0, 0)), "turned more than"),
        (np.eye(4), "same place"),
        (None, "transform"),
    ],
)
def test_a_pair_that_cannot_be_rectified_is_refused_with_the_cause(right_mount, cause):
    mounts = [] if right_mount is None else [Transform("left", "right", right_mount)]
    rig = Calibration(CAMERAS, mounts)
    with pytest.raises(ReedsError, match=cause):
        rectified(rig, *ROLES.values())
    with pytest.raises(UsageError, match=f"/left/image and /right/image cannot be.*{cause}"):
        StereoPair(rig, ROLES).rectified("left", "/left/image")
    assert StereoPair(rig, ROLES).rectified("camera", "/left/image") is None


def test_a_mosaic_is_not_rectified():
    with pytest.raises(UsageError, match="Bayer"):
        Form(SIZE, "rggb", 8).rectified(CAMERAS["/left/image"])
