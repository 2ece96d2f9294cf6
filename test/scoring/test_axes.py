import json
import math
import os
import sys
from dataclasses import replace
from importlib.resources import files
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pyarrow.parquet as pq
import pytest
from axis_runs import MAIN, asked_run, imu_message, results_of, span, turner, wind_message
from scoring_fixtures import (
    START_NS,
    box_steps,
    box_truth,
    instance,
    pose_steps,
    pose_truth,
    stamps,
    voyage,
)
from small_runs import camera_run

from reeds_ros.cli.result_tables import print_result
from reeds_ros.errors import DataError
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.scoring.axes import difficulty
from reeds_ros.scoring.axes.robustness import loss
from reeds_ros.scoring.axes.surroundings import Surroundings
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import Outcome, Status
from reeds_ros.truth import MapKind, MapTruth, Truth

LEVELS = ("easy", "medium", "hard")
APPARENT, TRUE_BOW = 0, 1


def by_name(rows):
    return {row["algorithm"]: row for row in rows}


def column(out, name, **wanted):
    filters = [(key, "=", value) for key, value in wanted.items()] or None
    return pq.read_table(out / "per_sample_metrics.parquet", filters=filters)[name].to_pylist()


@pytest.mark.parametrize("apart", [False, True], ids=["one run", "a run for each phase"])
def test_rpxs_weighted_phase_score_and_str(tmp_path, data, apart):
    folder = data / "rpx_protocol"
    rows = json.loads((folder / "computed_phase_rows.json").read_text())
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    (expected,) = (case["figures"] for case in cases if case["name"] == "ESD weighting and STR")
    phases = ("clutter", "interaction", "clean")
    groups = [[row for row in rows if row["phase"] == p] for p in phases] if apart else [rows]
    runs = []
    for number, group in enumerate(groups):
        spans = [
            span(n, n + 1, scene="desk", phase=row["phase"], difficulty=row["difficulty"])
            for n, row in enumerate(group)
        ]
        run = asked_run(tmp_path / str(number), len(group), spans)
        runs.append((run, [turner("a", [row["value"] for row in group])]))
    (row,) = results_of(tmp_path / "out", *runs)["summary"]
    figures = row["robustness"]
    found = {f"s_{phase}": value for phase, value in figures["phases"].items()}
    found |= {"s_overall": figures["phase_score"]}
    found |= {"delta_int": figures["str_c_to_i"], "delta_rec": figures["str_i_to_l"]}
    found |= {key: figures[key] for key in ("str_c_to_i", "str_i_to_l")}
    assert found == pytest.approx(expected, rel=1e-6)
    assert figures["phase_loss"] == pytest.approx(1 - 0.372 / expected["s_clutter"])
    assert not [key for key in figures if key.startswith("rpx_")]
    assert (row["accuracy"]["difficulty_source"], row["phases"]) == ("data", list(phases))


def test_an_absent_phase_is_null_where_rpx_takes_it_for_zero(tmp_path):
    from rpx_benchmark.api import Difficulty, Phase
    from rpx_benchmark.deployment import compute_weighted_phase_score

    spans = [
        span(0, 2, scene="desk", phase="clutter", difficulty="easy", split="test"),
        span(2, 5, scene="desk", phase="interaction", difficulty="hard", split="test"),
    ]
    play = turner("a", [1, 1, 4, 4, 4, 9], ms=3)
    result = results_of(out := tmp_path / "out", (asked_run(tmp_path / "run", 6, spans), [play]))
    (row,) = result["results"]
    figures, accuracy = row["robustness"], row["accuracy"]
    assert figures["phases"] == pytest.approx({"clutter": 1, "interaction": 4, "clean": None})
    assert (figures["phase_score"], figures["str_i_to_l"]) == (None, None)
    assert figures["unscored"]["phases"] == "no score in clean"
    theirs = compute_weighted_phase_score(
        [{"m": 1}, {"m": 4}],
        [Phase.CLUTTER, Phase.INTERACTION],
        [Difficulty.EASY, Difficulty.HARD],
        "m",
    )
    assert figures["rpx_phase_score"] == pytest.approx(theirs.s_overall)
    assert figures["rpx_str_i_to_l"] == pytest.approx(theirs.delta_rec)
    assert accuracy["weighted"] == pytest.approx((0.25 * 1 + 0.4 * 4) / 0.65)
    assert (accuracy["medium"], accuracy["splits"]) == (None, {"test": pytest.approx(2.8)})
    assert (accuracy["interval"], "5 blocks" in accuracy["unscored"]["interval"]) == (None, True)

    assert [result["runs"][0][key] for key in ("scenes", "splits")] == [["desk"], ["test"]]
    assert column(out, "phase") == ["clutter"] * 2 + ["interaction"] * 3 + [None]
    assert column(out, "prompt_id") == [f"q{n}" for n in range(6)]
    keys = ("scene", "phase", "difficulty", "frames_scored", "mean_ms", f"metric:{MAIN}")
    cells = [
        [cell[key] for key in keys] for cell in pq.read_table(out / "cells.parquet").to_pylist()
    ]
    assert sorted(cells, key=lambda cell: cell[-1]) == [
        ["desk", "clutter", "easy", 2, 3, pytest.approx(1)],
        ["desk", "interaction", "hard", 3, 3, pytest.approx(4)],
        [None, None, None, 1, 3, pytest.approx(9)],
    ]


def test_derived_levels_are_those_of_rpxs_own_code(monkeypatch):
    # By its file, since its package imports a large library that this module does not use.
    file = files("rpx_benchmark") / "data/esd_scoring.py"
    spec = spec_from_file_location("rpx_benchmark.data.esd_scoring", file)
    monkeypatch.setitem(sys.modules, spec.name, rpx := module_from_spec(spec))
    spec.loader.exec_module(rpx)
    random = np.random.default_rng(0)
    features = {"objects": random.integers(0, 5, 31) * 1.0, "speed_m_s": random.random(31)}
    features["turn_deg_s"] = np.where(random.random(31) < 0.2, np.nan, random.random(31))
    scores = rpx.percentile_normalize(np.column_stack(list(features.values()))).mean(axis=1)
    assert difficulty.derive(features) == rpx.tertile_cut(scores).tolist()


def test_dusk_makes_frames_hard_for_every_algorithm_and_preset_alike(tmp_path):
    run = asked_run(tmp_path / "run", 60, levels=range(200, 20, -3))
    errors = np.repeat([1, 2, 4], 20)
    plays = [turner("a", errors), turner("b", errors[::-1], "80x40@5", every=2)]
    a, b = (row["accuracy"] for row in results_of(tmp_path / "out", (run, plays))["summary"])
    assert [each[level] for each in (a, b) for level in LEVELS] == pytest.approx([1, 2, 4, 4, 2, 1])
    assert a["weighted"] == pytest.approx(0.25 + 0.35 * 2 + 0.4 * 4)
    assert (a["difficulty_source"], a["difficulty_features"]) == ("derived", ["brightness"])


def test_difficulty_is_ranked_over_all_the_runs_by_objects_and_motion(tmp_path):
    runs = []
    for number in (1, 2, 3):
        boxes = [(1, (30 * n, 10, 30 - 5 * number, 20)) for n in range(number)]
        poses = pose_truth(voyage(5, step_m=number)).poses
        truth = replace(box_truth(dict.fromkeys(range(5), boxes)), poses=poses)
        play = instance("first_box", "detection_2d"), box_steps([boxes[:1]] * 5)
        runs.append((asked_run(tmp_path / str(number), 5, truth=truth), [play]))
    accuracy = results_of(tmp_path / "out", *runs)["summary"][0]["accuracy"]
    assert [accuracy[level] for level in LEVELS] == pytest.approx([1, 51 / 101, 34 / 101])
    assert accuracy["difficulty_features"] == ["objects", "object_size_px", "speed_m_s"]


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    """The frames vary far more than the algorithms differ, and the worst one is the fastest."""
    folder, random = tmp_path_factory.mktemp("race"), np.random.default_rng(0)
    frames = np.repeat(random.uniform(1, 9, 20), 5)
    luck = np.repeat(random.normal(0, 0.1, 20), 5)
    plays = [
        turner("best", frames, ms=150),
        turner("unlucky", frames + luck - luck.mean() + 0.001, ms=10.3),
        turner("worse", frames + 0.3 + luck, ms=10),
        turner("best", frames * 2, "80x40@native"),
        turner("worse", (frames + 0.3 + luck) * 1.25, "80x40@native"),
        (*turner("crashed", frames, ms=0.1), Outcome(Status.CRASHED)),
    ]
    levels = [99 + n % 2 for n in range(100)]
    result = results_of(folder / "out", (asked_run(folder / "run", 100, levels=levels), plays))
    rows = by_name(row for row in result["summary"] if row["preset"] == "source@native")
    return folder / "out", result, rows, plays


def test_ties_go_by_the_paired_difference_and_not_by_overlap(race):
    _, _, rows, _ = race
    low, high = rows["best"]["accuracy"]["interval"]
    assert low < rows["best"]["metrics"][MAIN] < rows["worse"]["metrics"][MAIN] < high
    assert [(row["rank"], row["accuracy"]["tied_rank"]) for row in rows.values()] == [
        (1, 1),
        (2, 1),
        (3, None),
        (4, None),
    ]
    assert rows["crashed"]["accuracy"]["unscored"]["interval"] == "it has no score"


def test_an_interval_does_not_depend_on_who_else_runs(race, tmp_path):
    _, _, rows, plays = race
    (alone,) = results_of(tmp_path / "out", (asked_run(tmp_path / "run", 100), plays[2:3]))[
        "results"
    ]
    assert alone["accuracy"]["interval"] == rows["worse"]["accuracy"]["interval"]


def test_no_thirds_are_invented_where_nothing_varies(race):
    accuracy = race[2]["best"]["accuracy"]
    assert {accuracy[key] for key in (*LEVELS, "weighted", "difficulty_source")} == {None}
    assert "sets no stretch apart" in accuracy["unscored"]["difficulty"]


def test_each_axis_has_its_own_ranks(race):
    _, result, rows, _ = race
    assert [list(row["ranks"].values()) for row in rows.values()] == [
        [1, 2, 3],
        [2, None, 1],
        [3, 1, 1],
        [4, None, None],
    ]
    assert [rows[name]["cost"]["real_time"] for name in ("best", "worse")] == [False, True]
    for rows in (result["results"], result["summary"]):
        best = [row["robustness"] for row in rows if row["algorithm"] == "best"]
        found = [each[key] for each in best for key in ("preset_loss", "loss_at_preset")]
        assert found == pytest.approx([0.5, 0, 0.5, 0.5])


def test_every_view_says_where_the_rankings_disagree(race, capsys):
    out, result, _, _ = race
    assert result["disagreements"] == [
        {
            "task": "relative_pose",
            "preset": "source@native",
            "league": None,
            "leaders": {
                "accuracy": ["best", "unlucky"],
                "robustness": ["worse"],
                "cost": ["unlucky", "worse"],
            },
            "pairs": 3,
            "reversed_pairs": {"accuracy_robustness": 1, "accuracy_cost": 1, "robustness_cost": 0},
        }
    ]
    print_result(result, out)
    texts = ((out / name).read_text() for name in ("summary.md", "report.html"))
    for text in (capsys.readouterr().out, *texts):
        assert "most accurate: best, unlucky; most robust: worse; fastest: unlucky, worse" in text
        assert all(words in text for words in ("95 % interval", "1=", "are ties"))


def test_failing_at_a_preset_does_not_pass_for_robustness(tmp_path):
    presets = ("source@native", "80x60@native", "40x30@native")
    plays = [turner("wavers", [1 + n], preset) for n, preset in enumerate(presets)]
    plays += [turner("quits", [1], preset) for preset in presets]
    plays[-1] = (*plays[-1], Outcome(Status.CRASHED))
    rows = results_of(tmp_path / "out", (asked_run(tmp_path / "run", 1), plays))["summary"]
    assert (rows[0]["ranks"]["robustness"], rows[3]["ranks"]["robustness"]) == (1, 2)


def test_with_enough_runs_each_is_one_block(tmp_path):
    levels = [1, 9, 2, 8, 3]
    runs = [
        (asked_run(tmp_path / str(n), 25), [turner("a", [level] * 25)])
        for n, level in enumerate(levels)
    ]
    result = results_of(tmp_path / "out", *runs)
    assert result["results"][1]["accuracy"]["interval"] == pytest.approx([9, 9])
    accuracy = result["summary"][0]["accuracy"]
    assert accuracy["blocks"] == 5
    # Student's interval of the five runs reaches 4.5 to each side of 4.6.
    assert accuracy["interval"] == pytest.approx([0.1, 9.1], abs=0.7)


def test_the_interval_stays_round_a_whole_that_its_parts_do_not_add_up_to(tmp_path, monkeypatch):
    scorer = SCORERS["relative_pose"]
    monkeypatch.setattr(scorer, "main", classmethod(lambda _, tally: tally[MAIN].mean() + 50))
    play = turner("a", np.repeat([4, 6, 4, 6, 4, 6], 5))
    (row,) = results_of(tmp_path / "out", (asked_run(tmp_path / "run", 30), [play]))["results"]
    low, high = row["accuracy"]["interval"]
    assert 3 < low < 5 < high < 7


def test_only_the_part_replayed_is_cut_into_blocks(tmp_path):
    own, steps = turner("a", np.arange(120) % 7)
    run = asked_run(tmp_path / "run", 120)
    result = results_of(tmp_path / "out", (run, [(own, steps[30:60])]), start_s=3.0, end_s=6.0)
    assert result["results"][0]["accuracy"]["blocks"] == 6


def test_the_sea_is_read_from_the_imu_and_the_true_wind_from_the_station(tmp_path):
    """The IMU lies on its side. The boat turns hard, and rolls from 20 s on."""
    messages = []
    for time_s in np.arange(0, 40, 0.05):
        roll_rad_s = math.radians(15 if time_s >= 20 else 1) * math.cos(time_s * math.tau / 4)
        shaking_rad_s = 0.2 * math.sin(time_s * math.tau * 8)
        messages.append(imu_message(time_s, (roll_rad_s, 0.5, shaking_rad_s), (0, 9.8, 0)))
    for time_s in range(40):
        messages.append(wind_message(time_s, APPARENT, 30))
        messages.append(wind_message(time_s, TRUE_BOW, 12 if time_s < 10 else 3))
        messages.append(wind_message(time_s, TRUE_BOW, math.nan))
    run = asked_run(tmp_path / "run", 400, messages=messages)
    errors = np.repeat([1, 3], 200)
    result = results_of(out := tmp_path / "out", (run, [turner("a", errors, every=10)]))
    seas, winds = column(out, "sea"), column(out, "wind")
    assert (set(seas[:16]), set(seas[20:])) == ({"calm"}, {"rough"})
    assert (set(winds[:8]), set(winds[12:])) == ({"strong"}, {"light"})
    figures = result["summary"][0]["robustness"]
    rough = errors[::10][np.array(seas) == "rough"].mean()
    assert (figures["calm_sea"], figures["rough_sea"]) == pytest.approx((1, rough))
    assert figures["worst_loss"] == figures["sea_loss"] == pytest.approx(1 - 1 / rough)
    assert figures["wind_loss"] < 0
    assert result["runs"][0]["wind"] == "true"


def test_headers_may_go_by_another_clock_than_the_log(tmp_path):
    with create_run(
        tmp_path / "run", roles={}, calibration=Calibration(), rig_name="rig"
    ) as writer:
        for number in range(50):
            topic, at_ns, type_name, data = imu_message(number / 10, (0.2, 0, 0), (0, 0, 9.8))
            writer.bag("imu").write(topic, type_name, at_ns + 10**13, data)
        writer.add_truth(pose_truth(voyage(200)))
    play = instance("a", "odometry", None), pose_steps(voyage(50), child="base_link")
    (row,) = results_of(tmp_path / "out", (open_run(tmp_path / "run"), [play]))["results"]
    assert (row["accuracy"]["blocks"], row["robustness"]["rough_sea"]) == (10, pytest.approx(0))


def test_a_sensor_that_cannot_be_read_costs_only_its_figures(tmp_path):
    messages = [("/imu", START_NS, "sensor_msgs/msg/Imu", b"\0\1\0\0junk")]
    messages += [wind_message(0, APPARENT, 9)]
    run = asked_run(tmp_path / "run", 3, messages=messages)
    result = results_of(tmp_path / "out", (run, [turner("a", [2, 2, 2])]))
    figures = result["results"][0]["robustness"]
    assert (figures["calm_sea"], figures["strong_wind"]) == (None, pytest.approx(2))
    assert "the IMU cannot be read" in figures["unscored"]["sea_loss"]
    assert figures["unscored"]["wind_loss"] == "nothing was scored in light wind"
    assert result["runs"][0]["wind"] == "apparent"


def test_nothing_is_not_robust_and_rounding_is_no_loss():
    assert isinstance(loss(0, 0, higher_is_better=True), str)
    assert loss(1e-16, 1e-9, higher_is_better=False) == 0
    assert (loss(0.8, 0.4, True), loss(0.8, 0.4, False)) == (0.5, -0.5)


def test_leagues_rank_apart_and_differing_options_show(tmp_path):
    def depth(name, **options):
        return replace(instance(name, "monocular_depth"), options=options), box_steps([None])

    maps = MapTruth(
        MapKind.DEPTH, "/camera/image", stamps(1), lambda _: np.full((120, 160), 2, "f4"), ""
    )
    plays = [
        depth("myopic", max_depth_m=5),
        depth("far", max_depth_m=80),
        depth("rel", depth="relative"),
    ]
    run = asked_run(tmp_path / "run", 1, truth=Truth(maps=[maps]))
    rows = results_of(out := tmp_path / "out", (run, plays))["summary"]
    assert [row["league"] for row in rows] == ["metric", "metric", "relative"]
    assert rows[2]["rank"] == 1 == min(row["rank"] for row in rows[:2])
    for name in ("summary.md", "report.html"):
        _, metric, relative = (out / name).read_text().rsplit("monocular_depth (", 2)
        assert all(words in metric for words in ("max_depth_m=5", "max_depth_m=80"))
        assert "myopic" not in relative


def test_a_run_that_is_cut_while_it_is_open_does_not_pass_for_one_without_light(tmp_path):
    with open_run(camera_run(tmp_path / "run")) as run:
        around = Surroundings(run)
        assert around.light(run.start_ns)[0] == pytest.approx(0.5, abs=0.02)
        (segment,) = run.path.glob("bags/*/*.mcap")
        around._check_whole(DataError(segment, "one message is damaged"))
        os.truncate(segment, segment.stat().st_size // 2)
        with pytest.raises(DataError, match=segment.name):
            around.light(run.end_ns)
