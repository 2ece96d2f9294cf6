"""The rules of the 3D tasks, by giving the scorer made-up steps in the made-up harbour."""

import itertools
from dataclasses import replace

import harbour_3d as harbour
import numpy as np
import pytest
from harbour_3d import HULL_M, PERIOD_NS, QUAY_M, START_NS, TOPICS, VESSELS
from scoring_fixtures import frame_step, make, score_run

from reeds_ros.geometry.voxels import VoxelFilter
from reeds_ros.log import open_run
from reeds_ros.log.messages import header_message, serialize
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.recording import Recording
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.scorers import reconstruction_3d
from reeds_ros.scoring.settings import Settings
from reeds_ros.tasks import Instance
from reeds_ros.tasks.forecast_questions import derive_forecasts
from reeds_ros.truth import BOX_3D, Box3DTruth, Truth
from reeds_ros.truth.box_3d_tracks import BoxTracks

NAN = float("nan")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with open_run(harbour.harbour_run(tmp_path_factory.mktemp("harbour") / "run")) as opened:
        yield opened


def _pose(position, xyzw=(0, 0, 0, 1)):
    point, turn = make("geometry_msgs/Point", *position), make("geometry_msgs/Quaternion", *xyzw)
    return make("geometry_msgs/Pose", point, turn)


def box(centre_m, xyzw=(0, 0, 0, 1), size_m=HULL_M, name="boat", score=1.0, track=""):
    unused = make("geometry_msgs/PoseWithCovariance", _pose((0, 0, 0)), np.zeros(36))
    guess = make("vision_msgs/ObjectHypothesis", name, score)
    size = make("geometry_msgs/Vector3", *size_m)
    results = [make("vision_msgs/ObjectHypothesisWithPose", guess, unused)]
    bounds = make("vision_msgs/BoundingBox3D", _pose(centre_m, xyzw), size)
    return make("vision_msgs/Detection3D", header_message(0, ""), results, bounds, track)


def boxes(detections, frame=""):
    return make("vision_msgs/Detection3DArray", header_message(0, frame), list(detections))


def true_boxes(time_s, tracks=VESSELS, frame="lidar", **more):
    return [box(*harbour.box_in(frame, n, time_s), track=str(n), **more) for n in tracks]


def cloud(points_m, frame="", names=("x", "y", "z")):
    data = np.ascontiguousarray(points_m, np.float32)
    fields = [make("sensor_msgs/PointField", name, 4 * n, 7, 1) for n, name in enumerate(names)]
    layout = (1, len(data), fields, False, 12, data.nbytes, data.view(np.uint8).ravel(), True)
    return make("sensor_msgs/PointCloud2", header_message(0, frame), *layout)


def flow(flow_m, frame=""):
    return cloud(flow_m, frame, ("flow_x", "flow_y", "flow_z"))


def path(points_m, stamp_ns=0):
    header = header_message(stamp_ns, "")
    poses = [make("geometry_msgs/PoseStamped", header, _pose(each)) for each in points_m]
    return make("nav_msgs/Path", header, poses)


def step(stamp_ns, messages, role):
    return frame_step(stamp_ns, *((m.__msgtype__, serialize(m)) for m in messages), role=role)


def play(task, answer, role="lidar", frames=11, **options):
    """`answer` gives the outputs for a time."""
    inputs = {role: TOPICS[role]}
    preset, size = ("40x60@10", harbour.SIZE) if role == "camera" else (None, None)
    instance = Instance("a", task, preset, {}, inputs, role, role, size, PERIOD_NS, options=options)
    return instance, [step(START_NS + n * PERIOD_NS, answer(n / 10), role) for n in range(frames)]


@pytest.fixture
def score(run, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def scored(played, run=run):
        score_run(out := next(folders), run, [played])
        return write_results(out, [run])["results"][0]

    return scored


@pytest.mark.parametrize("frame", ["", "base_link", "camera"])
def test_boxes_may_be_in_any_frame_of_the_rig(score, frame):
    row = score(
        play(
            "detection_3d", lambda t: [boxes(true_boxes(t, frame=frame or "radar"), frame)], "radar"
        )
    )
    found = [row["metrics"][key] for key in ("ap", "translation_error_m", "heading_error_rad")]
    assert (found, row["frames_scored"]) == (pytest.approx([1, 0, 0], abs=1e-9), 11)


def test_each_range_has_its_own_score_and_beyond_the_limit_nothing_counts(score):
    def answer(time_s):
        return [boxes([*true_boxes(time_s, (1, 2, 4)), box((0, 300, 0), score=0.5)])]

    found = score(play("detection_3d", answer))["metrics"]
    assert [found[f"ap_{band}"] for band in ("near", "mid", "far")] == [1, 1, 0]
    assert [found[key] for key in ("f1_mid", "f1_far", "precision", "recall")] == [1, 0, 0.75, 0.75]
    found = score(play("detection_3d", answer, max_range_m=150))["metrics"]
    assert (found["ap"], found["f1"], found["ap_far"]) == (1, 1, None)


@pytest.mark.parametrize(("task", "key"), [("detection_3d", "f1"), ("tracking_3d", "hota")])
def test_an_ignored_box_counts_neither_way_in_truth_of_a_rig_frame(score, tmp_path, task, key):
    rows = [(START_NS, 1, n, (30 * n, 0, 0), HULL_M, 0, n == 2) for n in (1, 2)]
    held = Box3DTruth({1: "boat"}, np.array([START_NS]), np.array(rows, BOX_3D), "made up", "lidar")

    def answered(*tracks):
        detections = [box((30 * n, 0, 0), track=str(n)) for n in tracks]
        return score(play(task, lambda _: [boxes(detections)]), run)["metrics"][key]

    with open_run(harbour.harbour_run(tmp_path / "run", Truth(boxes_3d=held))) as run:
        assert (answered(1), answered(1, 2), answered(2)) == (1, 1, 0)
        assert answered(1, 3) < 1
        assert answered(1, 2, 2.1) == answered(1, 3)


@pytest.mark.parametrize(("task", "key"), [("detection_3d", "f1"), ("tracking_3d", "hota")])
def test_the_answer_for_an_ignored_box_does_not_find_its_neighbour(tmp_path, task, key):
    def answered(*rows):
        (tmp_path / "e.csv").write_text("\n".join(["frame,track,x,y,score", *rows]))
        return score_files(task, tmp_path / "t.csv", tmp_path / "e.csv")["metrics"][key]

    (tmp_path / "t.csv").write_text("frame,track,x,y,ignored\n1,a,0,0,no\n1,b,4,0,yes")
    assert (answered("1,b,4,0,0.9", "1,a,0,0,0.1"), answered("1,b,4,0,0.9")) == (1, 0)


@pytest.mark.parametrize(("task", "key"), [("detection_3d", "f1"), ("tracking_3d", "hota")])
def test_boxes_above_a_camera_s_view_count_as_they_would_within_it(score, task, key):
    def scored(height_m, *wrong_m):
        def answer(time_s):
            places_m = np.array([*(harbour.centre_m(n, time_s) for n in (1, 3)), *wrong_m])
            seen_m = harbour.seen_from("camera", time_s, np.add(places_m, (0, 0, height_m)))
            return [boxes(box(each, track=str(n)) for n, each in enumerate(seen_m))]

        return score(play(task, answer, "camera"))["metrics"][key]

    ahead_m, abeam_m = (1120, 2000, 0), (1020, 2100, 0)
    assert (scored(1000), scored(0, abeam_m)) == pytest.approx((1, 1))
    assert scored(1000, ahead_m) == pytest.approx(scored(0, ahead_m))
    assert scored(0, ahead_m) < 0.9


def test_an_answer_that_cannot_be_false_finds_nothing(tmp_path):
    (tmp_path / "t.csv").write_text("frame,x,y\n1,99,0\n1,0,20\n1,0,50\n")
    (tmp_path / "e.csv").write_text("frame,x,y,ignored\n1,101,0,0\n1,0,20,1\n1,0,50,0\n")
    files, options = (tmp_path / "t.csv", tmp_path / "e.csv"), {"max_range_m": 100}
    found = score_files("detection_3d", *files, options)["metrics"]
    assert (found["precision"], found["recall"]) == (1, 1 / 3)


def test_classes_are_apart_for_detection_and_together_for_tracking(score):
    def answer(time_s):
        return [boxes(true_boxes(time_s, name="echo"))]

    row = score(play("detection_3d", answer))
    assert row["metrics"]["ap"] == 0
    assert "44 ('echo'); the truth has 'boat'" in row["unscored"]["unknown_classes"]
    assert score(play("detection_3d", answer, classes="together"))["metrics"]["ap"] == 1
    assert score(play("tracking_3d", answer))["metrics"]["idf1"] == 1


def test_a_box_moves_between_its_labels_and_one_that_ends_is_ignored():
    rows = [(0, 1, 7, (0, 0, 0), 1, 3.0, False), (0, 1, 8, (9, 9, 9), 1, 0, False)]
    rows += [(10**9, 1, 9, (5, 5, 5), 1, 0, False), (10**9, 1, 7, (4, 0, 0), 1, -3.0, False)]
    tracks = BoxTracks(
        Box3DTruth({1: "boat"}, np.array([0, 1, 9]) * 10**9, np.array(rows, BOX_3D), "")
    )
    stamps_ns = np.array([-1, 0.5, 1, 5, 9, 10]) * 10**9
    assert tracks.covers(stamps_ns.astype(int)).tolist() == [False, True, True, False, True, False]
    places, found = tracks.at(stamps_ns[[1, 2, 4]].astype(int))
    assert places.tolist() == [0, 0, 0, 1, 1]
    assert found[["track_id", "ignored"]][:3].tolist() == [(7, False), (8, True), (9, True)]
    assert (found["centre_m"][0, 0], found["yaw_rad"][0]) == (2, pytest.approx(np.pi))


def test_three_way_error_weighs_the_few_moving_points_as_the_many_still(score):
    def answer(time_s):
        flow_m = harbour.sweep_m(time_s) - harbour.sweep_m(time_s - 0.1)
        flow_m[-4:, 2] += (0.6, 0.6, 0.3, 0.6)
        return [flow(flow_m)]

    found = score(play("scene_flow", answer))["metrics"]
    assert [found[key] for key in ("epe_m", "moving_epe_m", "three_way_epe_m")] == pytest.approx(
        [2.1 / 488, 0.6, 0.3], abs=1e-6
    )


def test_a_flow_that_skips_a_sweep_has_no_truth(score):
    instance, steps = play("scene_flow", lambda _: [flow(np.zeros((488, 3)))])
    assert score((instance, steps[:3] + steps[4:]))["frames_scored"] == 8


def test_clouds_in_odom_add_up_and_one_in_map_replaces_them(score):
    quay_m = harbour.seen_from("radar", 0, QUAY_M)

    def adding(time_s):
        return [cloud(quay_m[round(time_s * 10) :: 11], "odom"), cloud([(NAN, 0, 0)], "odom")]

    def mended(time_s):
        return [cloud(quay_m + 5, "odom") if time_s < 1 else cloud(quay_m[:242], "map")]

    row = score(play("reconstruction_3d", adding, "radar"))
    assert (row["metrics"]["fscore"], row["options"]["poses"], row["league"]) == (1, "own", None)
    found = score(play("reconstruction_3d", mended, "radar"))["metrics"]
    assert (found["precision"], found["recall"]) == (1, 0.5)


def test_clouds_in_a_rig_frame_get_the_true_pose_and_rank_apart(score):
    row = score(play("reconstruction_3d", lambda t: [cloud(harbour.sweep_m(t)[:-4], "lidar")]))
    assert (row["metrics"]["fscore"], row["league"]) == (1, "true poses")


def test_repeating_right_points_does_not_hide_a_wrong_one_within_range(score):
    right_m, wrong_m = harbour.seen_from("lidar", 0, QUAY_M[:1]), [(0, 0, 50), (0, 0, 500)]
    points_m = np.r_[np.repeat(right_m, 1000, axis=0), wrong_m]
    row = score(play("reconstruction_3d", lambda _: [cloud(points_m, "odom")]))
    assert row["metrics"]["precision"] == 0.5


def test_a_large_map_is_scored_by_a_sample_and_a_boundless_one_is_refused(score, monkeypatch):
    half_m = harbour.seen_from("lidar", 0, QUAY_M[:242])
    played = play("reconstruction_3d", lambda _: [cloud(half_m, "odom")])
    assert "sampled_points" not in score(played)["unscored"]
    monkeypatch.setattr(reconstruction_3d, "MOST_POINTS_SCORED", 100)
    row = score(played)
    assert (row["metrics"]["precision"], row["metrics"]["recall"]) == (1, 0.5)
    assert "sample of 100 points" in row["unscored"]["sampled_points"]
    monkeypatch.setattr(reconstruction_3d, "MAX_VOXELS", 200)
    assert "the map fills over 200 voxels" in score(played)["reason"]


def test_the_voxel_filter_passes_each_cell_once():
    clouds_m = np.random.default_rng(0).uniform(-5, 5, (40, 50, 3))
    voxels = VoxelFilter(1.0)
    passed_m = np.concatenate([voxels.new(each) for each in clouds_m])
    cells = np.unique(np.floor(clouds_m.reshape(-1, 3)), axis=0)
    assert sorted(np.floor(passed_m).tolist()) == cells.tolist()


def forecasts(run, answer):
    """`answer` gives a question's outputs, from it and the one before."""
    instance = Instance("a", "forecasting", None, {}, {"prompt": ""}, "prompt")
    asked = Settings(run).of(instance, run.path).questions
    pairs = zip(asked, [asked[0], *asked], strict=False)
    return instance, [step(now.stamp_ns, answer(now, before), "prompt") for now, before in pairs]


def test_only_the_first_six_candidates_count(run, score):
    def answer(question, _):
        return [path(np.add(question.future_m, (off, 0, 9))) for off in (30, 25, 40, 40, 40, 40, 0)]

    row = score(forecasts(run, answer))
    found = [row["metrics"][key] for key in ("ade_m", "min_ade_m", "miss_rate")]
    assert found == pytest.approx([30, 25, 1])
    assert row["unscored"]["surplus_candidates"].endswith(": 6")


def test_a_part_of_the_forecasts_has_its_own_score(run, tmp_path):
    def answer(question, _):
        return [path(np.add(question.future_m, (3 * (question.stamp_ns > early_ns), 0, 0)))]

    early_ns = START_NS + 15 * PERIOD_NS
    instance, steps = forecasts(run, answer)
    recording = Recording(Settings(run), instance, tmp_path / "0")
    for each in steps:
        recording.add(each)
    scorer, early = recording.scorer, np.arange(6) < 3
    judgement = scorer.judge(recording.answers(recording.attribution(), np.arange(6)))
    assert [scorer.main(judgement.part(each)) for each in (early, ~early)] == pytest.approx([0, 3])


def test_a_late_forecast_does_not_count(run, score):
    row = score(forecasts(run, lambda _, before: [path(before.future_m, before.stamp_ns)]))
    assert (row["frames_scored"], row["partial"]) == (1, True)


def test_moving_vessels_are_asked_about_on_whole_seconds():
    questions = list(derive_forecasts(harbour.harbour_truth()))
    asked = sorted((each.stamp_ns - START_NS, int(each.id[0])) for each in questions)
    assert asked == [(second * 10**9, track) for second in (1, 2) for track in (1, 2, 4)]
    for each in questions:
        times_s = (each.stamp_ns - START_NS) / 1e9 + np.array([*each.past_s, *each.ahead_s])
        wanted_m = harbour.centre_m(int(each.id[0]), times_s[:, None])
        assert np.array([*each.past_m, *each.future_m]) == pytest.approx(wanted_m)
        assert (each.past_s[-1], each.ahead_s[-1]) == (0, 1)


def test_a_long_track_is_asked_a_minute_ahead_but_not_across_a_gap_or_unseen():
    seconds = np.r_[0:200, 300:400]
    rows = np.zeros(len(seconds), BOX_3D)
    rows["stamp_ns"], rows["centre_m"][:, 0] = START_NS + seconds * 10**9, 4 * seconds
    rows["ignored"] = seconds == 50
    questions = list(
        derive_forecasts(Truth(boxes_3d=Box3DTruth({0: "ship"}, rows["stamp_ns"], rows, "")))
    )
    asked_s = [(each.stamp_ns - START_NS) // 10**9 for each in questions]
    assert asked_s == [30, 40, *range(60, 140, 10), 330]
    assert {(each.past_s[0], each.ahead_s[-1]) for each in questions} == {(-30, 60)}


@pytest.mark.parametrize(
    ("task", "output", "reason"),
    [
        ("detection_3d", boxes([box((NAN, 0, 0))]), "detection 0 is not finite"),
        ("detection_3d", boxes([box((0, 0, 0), size_m=(1, -1, 1))]), "negative size"),
        (
            "detection_3d",
            boxes([box((0, 0, 0), (0, 0, 0, 0))]),
            "quaternion of detection 0 is zero",
        ),
        ("tracking_3d", boxes([box((0, 0, 0))] * 1001), "1001 boxes, and the limit is 1000"),
        ("tracking_3d", boxes([], "odom"), "its frame 'odom' is not in the calibration"),
        ("scene_flow", flow(np.zeros((5, 3))), "it has 5 points, but the sweep"),
        ("scene_flow", flow(np.full((488, 3), NAN)), "the flow of point 0 is not finite"),
        ("scene_flow", flow(np.zeros((488, 3)), "base_link"), "in the lidar's frame 'lidar'"),
        ("reconstruction_3d", cloud([(1e30, 0, 0)], "odom"), "a point is beyond"),
        ("reconstruction_3d", cloud([(1, 0, 0)], "world"), "or in 'odom' or 'map'"),
        ("forecasting", path([(0, 0, 0)]), "it has 1 poses, but the prompt asks for 10"),
        ("forecasting", path([(NAN, 0, 0)] * 10), "a position is not finite"),
    ],
    ids=range(12),
)
def test_a_bad_output_is_invalid_and_says_why(run, score, task, output, reason):
    is_asked = task == "forecasting"
    row = score(forecasts(run, lambda *_: [output]) if is_asked else play(task, lambda _: [output]))
    assert row["status"] == "invalid_output"
    assert reason in row["reason"]


@pytest.mark.parametrize("task", ["detection_3d", "tracking_3d", "scene_flow", "reconstruction_3d"])
def test_without_truth_there_is_no_score(score, tmp_path, task):
    truth = harbour.harbour_truth(boxes_3d=None, maps=(), surface=None)
    with open_run(harbour.harbour_run(tmp_path / "run", truth)) as run:
        row = score(play(task, lambda _: []), run)
    assert set(row["metrics"].values()) == {None}
    assert row["unscored"][next(iter(row["metrics"]))].startswith("the run has no true")


def test_an_uncalibrated_frame_gives_no_score(score):
    instance, steps = play("detection_3d", lambda _: [boxes([])])
    row = score((replace(instance, frame_id="mast"), steps))
    assert "does not connect the frame 'mast'" in row["unscored"]["ap"]


@pytest.mark.parametrize("task", ["detection_3d", "tracking_3d"])
def test_a_part_of_the_run_has_its_own_score(run, tmp_path, task):
    instance, steps = play(task, lambda t: [boxes(true_boxes(t))] if t < 0.5 else [], frames=10)
    recording = Recording(Settings(run), instance, tmp_path / "0")
    for each in steps:
        recording.add(each)
    scorer, early = recording.scorer, np.arange(10) < 5
    judgement = scorer.judge(recording.answers(recording.attribution(), np.arange(10)))
    whole = scorer.main(judgement.tally)
    assert scorer.main(judgement.part(early)) > whole > scorer.main(judgement.part(~early)) == 0
    assert scorer.main(judgement.part(early | ~early)) == pytest.approx(whole)
