import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scoring_fixtures import (
    BOAT_FROM_CAMERA,
    PERIOD_NS,
    START_NS,
    evaluate,
    instance,
    make,
    other_step,
    pose_output,
    pose_steps,
    pose_truth,
    stamps,
    voyage,
)

from reeds_ros.geometry.alignment import Alignment
from reeds_ros.geometry.revisits import revisits
from reeds_ros.log.messages import deserialize, header_message, serialize
from reeds_ros.scoring.metrics.pose_pairs import paired_poses
from reeds_ros.scoring.protocol import figures_of
from reeds_ros.scoring.scorers.odometry import OdometryScorer, judge_path
from reeds_ros.tasks import StepKind

BOAT = voyage(120)
CAMERA = BOAT @ BOAT_FROM_CAMERA
MONO = instance("mono", "odometry")
STEREO = instance("stereo", "odometry", roles=("left", "right"))
ERRORS = ("ate_rmse_m", "ate_rmse_deg", "rpe_rmse_m", "rpe_rmse_deg", "drift_percent")


def scaled(poses, scale):
    poses = poses.copy()
    poses[:, :3, 3] *= scale
    return poses


def worst(row):
    return max(row["metrics"][key] for key in ERRORS)


def test_one_camera_is_perfect_at_any_scale_in_any_frame_despite_its_lever_arm(tmp_path):
    steps = pose_steps(scaled(np.linalg.inv(CAMERA[0]) @ CAMERA, 0.01))
    inertial = instance("inertial", "odometry", roles=("camera", "imu"))
    mono, *others = evaluate(
        tmp_path, pose_truth(BOAT), (MONO, steps), (STEREO, left(steps)), (inertial, steps)
    )
    assert mono["options"] == {"align": "sim3"}
    assert worst(mono) < 1e-9
    assert mono["metrics"]["scale"] == pytest.approx(100)
    for row in others:
        assert row["options"] == {"align": "se3"}
        assert row["metrics"]["ate_rmse_m"] == mono["metrics"]["ate_se3_rmse_m"] > 10


def left(steps):
    return [replace(step, role="left") for step in steps]


def test_an_odometry_message_is_the_pose_of_its_child_frame(tmp_path):
    boat, unnamed, mistaken, unknown = evaluate(
        tmp_path,
        pose_truth(BOAT),
        (instance("boat", "odometry"), pose_steps(BOAT, child="base_link")),
        (instance("unnamed", "odometry"), pose_steps(CAMERA, child="")),
        (instance("mistaken", "odometry"), pose_steps(BOAT, child="camera")),
        (instance("unknown", "odometry"), pose_steps(BOAT, child="mast")),
    )
    assert max(worst(boat), worst(unnamed)) < 1e-9
    assert mistaken["metrics"]["rpe_rmse_m"] > 1
    assert set(unknown["metrics"].values()) == {None}
    assert "does not connect the frame 'mast'" in unknown["unscored"]["ate_rmse_m"]


def test_a_path_may_be_revised_at_the_end(tmp_path):
    revised = [pose_output(*pair) for pair in zip(stamps(120)[::-1], CAMERA[::-1], strict=True)]
    end = other_step(StepKind.RUN_END, stamps(120)[-1], *revised)
    (row,) = evaluate(tmp_path, pose_truth(BOAT), (MONO, [*pose_steps(CAMERA[::-1]), end]))
    assert worst(row) < 1e-9
    assert row["frames_answered"] == row["frames_scored"] == 120


def path_output(stamps_ns, poses):
    singles = (pose_output(*pair) for pair in zip(stamps_ns, poses, strict=True))
    stamped = [deserialize(data, type_name) for type_name, data in singles]
    return "nav_msgs/msg/Path", serialize(make("nav_msgs/Path", header_message(0, "map"), stamped))


def test_a_path_revises_only_its_own_frames_and_a_faulty_one_is_named(tmp_path):
    wrong, lost = CAMERA.copy(), CAMERA.copy()
    wrong[::2, 2, 3] += 7
    lost[5, 0, 3] = np.nan
    paths = {
        "some": path_output(stamps(120)[:60:2], CAMERA[:60:2]),
        "empty": path_output([], []),
        "unstamped": path_output([0] * 120, CAMERA),
        "lost": path_output(stamps(120), lost),
        "cut": ("nav_msgs/msg/Path", path_output(stamps(120), CAMERA)[1][:500]),
    }
    plays = [
        (
            instance(name, "odometry"),
            [*pose_steps(wrong), other_step(StepKind.RUN_END, stamps(120)[-1], path)],
        )
        for name, path in paths.items()
    ]
    some, empty, *faulty = evaluate(tmp_path, pose_truth(BOAT), *plays)
    assert some["metrics"]["ate_none_rmse_m"] == pytest.approx(7 * np.sqrt(1 / 4))
    assert empty["metrics"]["ate_none_rmse_m"] == pytest.approx(7 * np.sqrt(1 / 2))
    assert [row["status"] for row in faulty] == ["invalid_output"] * 3
    assert "needs the stamp of its frame" in faulty[0]["reason"]
    assert "not finite" in faulty[1]["reason"]


def path_through(x_m, y_m):
    poses = np.tile(np.eye(4), (len(x_m), 1, 1))
    poses[:, 0, 3], poses[:, 1, 3] = x_m, y_m
    return poses


@pytest.mark.parametrize("radius_m", [0.5, 20, 300])
def test_every_later_lap_is_held_to_the_first(radius_m):
    angles = np.arange(3000) * 2 * np.pi / 1000
    firsts, returns = revisits(path_through(radius_m * np.cos(angles), radius_m * np.sin(angles)))
    assert firsts.max() < 1020
    assert returns.min() == pytest.approx(1000, abs=20)
    assert np.mean(returns > 2000) == pytest.approx(0.5, abs=0.02)
    assert np.abs((returns - firsts + 500) % 1000 - 500).max() < 20


def test_a_path_that_never_returns_or_only_swings_at_anchor_has_no_loop():
    swing_m = np.random.default_rng(0).uniform(-3, 3, (2, 2000))
    for x_m, y_m in (np.zeros((2, 50)), np.c_[swing_m, np.outer((1, 0), np.arange(500))]):
        metrics, unscored = measured(1, path_through(x_m, y_m), Alignment.SE3)
        assert metrics["loop_closure_rmse_m"] is None
        assert "never comes back" in unscored["loop_closure_rmse_m"]


def test_real_loops_are_where_a_search_of_all_pairs_finds_them(data):
    folder = data / "trajectories/kitti_00"
    truth = paired_poses(folder / "KITTI_00_gt.txt", folder / "KITTI_00_ORB.txt")[1]
    places_m = truth[:, :3, 3]
    gaps_m = cdist(places_m, places_m)
    firsts, returns = revisits(truth)
    assert gaps_m[firsts, returns].max() <= 5
    assert all(gaps_m[a, a:b].max() >= 20 for a, b in zip(firsts, returns, strict=True))
    has_left = np.maximum.accumulate(np.triu(gaps_m >= 20), axis=1)
    clear = np.flatnonzero((has_left & (gaps_m < 2)).any(axis=0))
    assert len(clear) > 700
    assert gaps_m[np.ix_(clear, returns)].min(axis=1).max() < 3


def test_truth_is_interpolated_but_not_across_a_gap_or_past_its_end(tmp_path):
    def helix(stamps_ns):
        seconds = (stamps_ns - START_NS) / 1e9
        poses = np.tile(np.eye(4), (len(seconds), 1, 1))
        poses[:, :3, :3] = Rotation.from_rotvec(np.outer(seconds, (0, 0, 0.5))).as_matrix()
        poses[:, :3, 3] = np.outer(seconds, (1, 2, 3))
        return poses

    # Frames 9 to 12 fall in a gap, and frames 0 and 19 outside the truth.
    truth_ns = np.delete(stamps(19) + PERIOD_NS // 3, [9, 10, 11])
    steps = pose_steps(helix(stamps(20)), child="base_link")
    (row,) = evaluate(tmp_path, pose_truth(helix(truth_ns), truth_ns), (MONO, steps))
    assert (row["frames_scored"], row["partial"]) == (14, False)
    assert row["unscored"]["poses_without_truth"].endswith(": 6")
    assert row["metrics"]["ate_none_rmse_m"] < 1e-9
    assert row["metrics"]["rpe_rmse_deg"] < 1e-9


def test_answering_under_95_percent_ranks_behind_any_full_answer(tmp_path):
    def without(count):
        return pose_steps([None] * count + list(CAMERA[count:]))

    rows = evaluate(
        tmp_path,
        pose_truth(BOAT),
        (instance("just_enough", "odometry"), without(6)),
        (instance("poor", "odometry"), pose_steps(CAMERA[::-1])),
        (instance("too_few", "odometry"), without(7)),
        (instance("two_poses", "odometry"), without(118)),
        (instance("silent", "odometry"), without(120)),
    )
    assert [row["rank"] for row in rows] == [1, 2, 3, 4, 4]
    assert [row["partial"] for row in rows] == [False, False, True, True, True]
    assert "it takes 3 poses" in rows[3]["unscored"]["ate_rmse_m"]
    assert rows[4]["unscored"]["ate_rmse_m"] == "no frame was answered"


def test_without_truth_there_is_cost_but_no_score_or_rank(tmp_path):
    (row,) = evaluate(tmp_path, None, (MONO, pose_steps(CAMERA)))
    assert set(row["metrics"].values()) == {None}
    assert row["unscored"] == dict.fromkeys(row["metrics"], "the run has no true poses")
    assert (row["status"], row["rank"], row["cost"]["mean_ms"]) == ("ok", None, 1)


def measured(positions, truth=BOAT, alignment=Alignment.SIM3):
    estimate = np.tile(np.eye(4), (len(truth), 1, 1))
    estimate[:, :3, 3] = positions
    return figures_of(OdometryScorer, judge_path(estimate, truth, alignment))[::2]


@pytest.mark.parametrize("place", [0, 0.1, 1e14 / 3])
def test_standing_still_costs_the_whole_spread_of_the_truth(place):
    metrics, _ = measured(place)
    assert metrics["ate_rmse_m"] == pytest.approx(np.sqrt(BOAT[:, :3, 3].var(axis=0).sum()))
    assert metrics["rpe_rmse_m"] == pytest.approx(2)
    assert metrics["scale"] == 0


def test_a_straight_line_is_no_better_than_the_best_line_through_the_truth():
    off_the_line = np.linalg.eigvalsh(np.cov(BOAT[:, :3, 3].T, bias=True))[:2].sum()
    metrics, _ = measured(np.outer(range(120), (0, 0, 1)))
    assert metrics["ate_rmse_m"] >= np.sqrt(off_the_line) > 5


def test_sim3_gives_no_score_against_truth_that_stands_still():
    moored = voyage(120, step_m=0)
    metrics, unscored = measured(BOAT[:, :3, 3], moored)
    assert metrics["ate_rmse_m"] is metrics["ate_sim3_rmse_m"] is metrics["rpe_rmse_m"] is None
    assert "does not move" in unscored["ate_rmse_m"]
    assert metrics["rpe_rmse_deg"] > 1
    assert measured(BOAT[:, :3, 3], moored, Alignment.SE3)[0]["ate_rmse_m"] > 10


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats(-5e14, 5e14), min_size=9, max_size=9), st.sampled_from(Alignment))
def test_no_numbers_crash_or_score_as_perfect(numbers, alignment):
    metrics, unscored = measured(np.tile(np.reshape(numbers, (3, 3)), (40, 1)), BOAT, alignment)
    json.dumps(metrics, allow_nan=False)
    assert metrics["ate_rmse_m"] > 10
    assert unscored.keys() == {key for key, value in metrics.items() if value is None}
