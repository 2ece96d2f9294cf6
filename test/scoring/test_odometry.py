import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scoring_fixtures import (
    BOAT_FROM_CAMERA,
    PERIOD_NS,
    START_NS,
    evaluate,
    instance,
    other_step,
    pose_output,
    pose_steps,
    pose_truth,
    stamps,
    voyage,
)

from reeds_ros.geometry.alignment import Alignment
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
