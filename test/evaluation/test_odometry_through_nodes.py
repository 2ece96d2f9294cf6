"""Odometry through the real nodes, at presets that are scaled and cropped."""

import json
from pathlib import Path

import numpy as np
import odometry_probes as lap
import pytest
from boats import Running, wait_for
from by_hand import HandNode, onlooker
from nav_msgs.msg import Odometry
from small_runs import SIZE, START_NS, TOPIC, Evaluation, pinhole, stamp_ns
from std_srvs.srv import Trigger

from reeds_ros.cli.dispatch import main
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import PoseTruth, Truth

PERFECT = [lap.RIGHT, lap.REVISED, lap.REVISED_BOAT, lap.ONLY_PATH]
ERRORS = ("ate_rmse_m", "ate_rmse_deg", "rpe_rmse_m", "drift_percent", "loop_closure_rmse_m")


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """A lap and a half at 20 Hz."""
    folder = tmp_path_factory.mktemp("lap")
    stamps_ns = np.array([stamp_ns(index) for index in range(121)])
    poses = np.array([lap.world_from_boat((each - START_NS) / 1e9) for each in stamps_ns])
    mount = Transform("base_link", "optical", lap.boat_from_camera())
    calibration = Calibration({TOPIC: pinhole("optical")}, [mount])
    with create_run(folder / "run", roles={"camera": TOPIC}, calibration=calibration) as run:
        camera = run.camera(TOPIC, FrameFormat(*SIZE))
        for each in stamps_ns.tolist():
            camera.write(each, np.zeros(SIZE[::-1], np.uint8))
        run.add_truth(Truth(PoseTruth("base_link", Trajectory(stamps_ns, poses))))
    return Evaluation(
        folder / "run",
        folder / "out",
        {"knowing": "Knowing"},
        Path(lap.__file__),
        presets=[*PERFECT, lap.DRIFTING, lap.SILENT, lap.EARLY_PATH],
        options={"align": "se3"},
    )


@pytest.mark.parametrize("preset", PERFECT, ids=["poses", "revised", "odometry", "only a path"])
def test_the_truth_is_perfect_at_once_or_as_a_path_at_the_end(evaluation, preset):
    row = evaluation.row("knowing", preset)
    assert (row["status"], row["partial"], row["frames_scored"]) == ("ok", False, 61), row["reason"]
    assert max(row["metrics"][key] for key in ERRORS) < 1e-6


def test_drift_scores_worse_and_leaves_the_loop_open_by_a_laps_worth(evaluation):
    metrics = evaluation.row("knowing", lap.DRIFTING)["metrics"]
    assert metrics["ate_rmse_m"] > 0.5
    assert metrics["loop_closure_rmse_m"] == pytest.approx(lap.CLIMB_M_S * lap.LAP_S, abs=0.05)


def test_silence_has_no_score(evaluation):
    row = evaluation.row("knowing", lap.SILENT)
    assert (row["status"], row["partial"]) == ("ok", True)
    assert set(row["metrics"].values()) == {None}


def test_a_path_before_the_end_is_refused(evaluation):
    row = evaluation.row("knowing", lap.EARLY_PATH)
    assert row["status"] == "invalid_output"
    assert "counts only from on_run_end" in row["reason"]


def test_the_stored_outputs_keep_the_revision(evaluation, capsys):
    main(["rescore", str(evaluation.out), "--json"])
    again = json.loads(capsys.readouterr().out)["results"]
    assert [row["metrics"] for row in again] == [r["metrics"] for r in evaluation.rows("knowing")]


def test_it_has_the_axes_and_a_picture(evaluation):
    row = evaluation.row("knowing", lap.DRIFTING)
    accuracy = row["accuracy"]
    assert accuracy["interval"][0] < row["metrics"]["ate_rmse_m"] < accuracy["interval"][1]
    assert min(accuracy[key] for key in ("easy", "medium", "hard", "weighted")) > 0
    assert (evaluation.out / "report.html").read_text().count("<polyline") >= 2


@pytest.mark.usefixtures("own_network")
def test_by_hand_a_path_reaches_the_results_topic_as_poses(evaluation, tmp_path):
    arguments = (evaluation.out.with_name("run"), "--lock-step", "--paused", "--end", 0.46)
    with (
        Running(tmp_path / "replay.log", "replay", *arguments) as replay,
        HandNode(tmp_path / "node.log", "odometry_probes.Knowing", preset=lap.REVISED_BOAT),
        onlooker() as ros,
    ):
        replay.wait_to_say("borrows")
        ros.call(Trigger, "step")  # The topic takes its type from the first answer.
        heard = ros.listen(Odometry, "/knowing/results")
        wait_for(lambda: ros.node.count_publishers("/knowing/results"))
        ros.meet("/knowing")
        ros.call(Trigger, "resume")
        wait_for(lambda: len(heard) > 5 and heard[-1].header == heard[-6].header)
    assert heard[-6].pose.pose.position.z == pytest.approx(0.4 * lap.CLIMB_M_S)
    assert {(each.child_frame_id, each.pose.pose.position.z) for each in heard[-5:]} == {
        ("base_link", 0)
    }
