"""The questions that follow from a run's truth."""

from dataclasses import replace

import numpy as np
import pytest
import wall_scene as wall

from reeds_ros.geometry.lenses import to_pixels, to_rays
from reeds_ros.presets.ticks import Reach
from reeds_ros.tasks.picture_questions import derive_questions
from reeds_ros.truth import BOX, BoxTruth, MapKind, MapTruth, Truth

TASKS = (
    *("open_vocabulary_detection", "grounding", "vqa"),
    *("sparse_depth", "relative_pose", "keypoint_matching"),
)


def stamps(count, rate_hz, offset_ns=0):
    return wall.START_NS + offset_ns + np.round(np.arange(count) * 1e9 / rate_hz).astype(np.int64)


def derive(task, truth, stamps_ns, camera=wall.CAMERA):
    return derive_questions(
        task, truth, wall.TOPIC, camera, lambda: stamps_ns, lambda *_: wall.BODY_FROM_CAMERA
    )


def phrases(*boxes):
    """Each box is a class, its xywh, and whether it is a crowd."""
    at_ns = stamps(1, 1)
    rows = np.array([(at_ns[0], class_id, box, 1, crowd) for class_id, box, crowd in boxes], BOX)
    truth = Truth(boxes_2d={wall.TOPIC: BoxTruth(wall.CLASSES, at_ns, rows, "Ada")})
    questions = derive("grounding", truth, at_ns)
    assert all(each.labelled_by.startswith("Ada (") for each in questions)
    return {each.text: each.boxes_px for each in questions}


def test_a_phrase_is_asked_only_if_it_leaves_no_doubt():
    small, large, above = (0, 0, 10, 10), (50, 0, 30, 30), (2, 40, 10, 10)
    assert phrases((3, small, False)) == {"the sea bird": (small,)}
    assert phrases((1, small, False), (1, large, False)) == {
        "the leftmost boat": (small,),
        "the rightmost boat": (large,),
        "the largest boat": (large,),
    }
    assert phrases((1, small, False), (1, above, False)) == {}
    assert phrases((1, small, False), (1, large, True), (2, above, False)) == {"the buoy": (above,)}
    assert phrases() == {}


@pytest.mark.parametrize("task", TASKS)
def test_no_question_follows_from_no_truth(task):
    assert derive(task, Truth(), stamps(5, 10)) == []


@pytest.mark.parametrize("rate_hz", [91, 40, 29.97])
@pytest.mark.parametrize(("seconds", "presets_hz"), [(3, (30, 10)), (20, (30, 10, 7, 1))])
def test_every_rate_takes_the_frames_of_a_pair(rate_hz, seconds, presets_hz):
    stamps_ns = stamps(round(seconds * rate_hz), rate_hz, offset_ns=123_456_789)
    questions = derive("relative_pose", wall.wall_truth(stamps_ns), stamps_ns)
    assert len(questions) >= 18
    period_ns = round(1e9 / rate_hz)
    padded_ns = [int(stamps_ns[0]) - period_ns, *stamps_ns.tolist(), int(stamps_ns[-1]) + period_ns]
    for question in questions:
        gap_s = np.diff(question.frames_ns)[0] / 1e9
        assert gap_s == pytest.approx(min(1, seconds / 5), abs=1.1 / rate_hz)
        for at in np.searchsorted(padded_ns, question.frames_ns):
            assert all(Reach.between(*padded_ns[at - 1 : at + 2]).holds_tick(r) for r in presets_hz)


@pytest.mark.parametrize(
    ("count", "rate_hz", "pairs"), [(1, 10, 0), (2, 30, 1), (30, 30, 8), (4, 0.2, 3)]
)
def test_a_short_or_slow_run_has_pairs_too(count, rate_hz, pairs):
    stamps_ns = stamps(count, rate_hz)
    questions = derive("relative_pose", wall.wall_truth(stamps_ns), stamps_ns)
    assert len(questions) == pairs
    for question in questions:
        first, second = np.searchsorted(stamps_ns, question.frames_ns)
        assert first < second
        assert np.allclose(question.first_from_second, wall.first_from_second(first, second)[:3])


def test_an_hour_of_large_maps_loads_only_a_few():
    stamps_ns, loaded = stamps(3600 * 91, 91), []

    def load(index):
        loaded.append(index)
        return np.broadcast_to(np.float32(5), (2200, 3208))

    truth = Truth(maps=[MapTruth(MapKind.DEPTH, wall.TOPIC, stamps_ns, load, "made up")])
    questions = derive("sparse_depth", truth, stamps_ns)
    assert len(questions) == len(loaded) - 1 == 56
    assert {each.stamp_ns % 10**9 for each in questions} == {0}
    assert questions[-1].stamp_ns - questions[0].stamp_ns == 3599 * 10**9


def test_a_point_that_is_hidden_in_the_second_frame_is_no_true_match():
    def load(number):
        depths_m = wall.depth_map(number)
        depths_m[:, :160] -= 3 * number
        return depths_m

    truth = wall.wall_truth(stamps_ns := stamps(2, 10))
    truth = replace(truth, maps=[replace(truth.maps[0], load=load)])
    (question,) = derive("keypoint_matching", truth, stamps_ns)
    matches_px = np.array(question.matches_px)
    assert len(matches_px) > 80
    assert matches_px[:, 2].min() > 159
    assert np.allclose(matches_px[:, 2:], wall.seen_later(0, 1, wall.K, matches_px[:, :2]))
    assert derive("keypoint_matching", truth, stamps_ns, replace(wall.CAMERA, k=(0.0,) * 9)) == []


def test_matches_follow_the_longest_flow_and_need_no_calibration():
    def load(index):
        flow_px = np.full((120, 160, 2), (20.5, -1) if index else (1, 0), np.float32)
        flow_px[:60] = np.nan
        return flow_px

    at_ns = stamps(3, 10)
    flows = MapTruth(MapKind.FLOW, wall.TOPIC, at_ns[[2, 2]], load, "made up", at_ns[[1, 0]])
    (question,) = derive("keypoint_matching", Truth(maps=[flows]), at_ns, None)
    assert question.frames_ns == (at_ns[0], at_ns[2])
    assert len(question.matches_px) == 14 * 6
    assert {(u1 - u0, v1 - v0) for u0, v0, u1, v1 in question.matches_px} == {(20.5, -1)}


@pytest.mark.parametrize(
    ("model", "d", "x"),
    [
        ("plumb_bob", (-0.1, 0, 0, 0, 0), 0.4 * (1 - 0.1 * 0.16)),
        ("equidistant", (0,) * 4, np.arctan(0.4)),
    ],
)
def test_a_lens_bends_rays_by_its_model(model, d, x):
    camera = replace(wall.CAMERA, distortion_model=model, d=d)
    pixels_px = to_pixels(camera, np.array([[2.0, 0, 5], [1, 1, -1]]))
    assert pixels_px[0] == pytest.approx((163 + 300 * x, 117))
    assert np.isnan(pixels_px[1]).all()
    assert to_rays(camera, pixels_px[:1])[0] == pytest.approx((0.4, 0, 1), abs=1e-6)
