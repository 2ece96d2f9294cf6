"""The baselines of boxes, tracks, masks and restoration."""

import cv2
import numpy as np
import object_probes
import pytest

from reeds_ros.baselines.box_tracks import BoxTracker, MovingObjects
from reeds_ros.baselines.drop_remover import DropRemover
from reeds_ros.baselines.water_masks import SKY, WATER, class_mask, instance_mask
from reeds_ros.baselines.water_objects import Detection, DetectorSettings
from reeds_ros.datasets.mot import import_mot
from reeds_ros.evaluation import evaluate
from reeds_ros.scoring.files import score_files
from reeds_ros.tasks import TASKS

TRIVIAL = {
    "water_detector": "FixedBoxes",
    "kalman_tracker_2d": "FixedTracks",
    "water_segmenter": "FixedBands",
    "water_instances": "FixedObjects",
}


@pytest.fixture(scope="module")
def at_sea(small_voyage):
    specs = [*TRIVIAL, "temporal_median"]
    specs += [f"{name}={object_probes.__file__}:{name}" for name in TRIVIAL.values()]
    result = evaluate(small_voyage, specs, presets=["768x432@10"])
    return {row["algorithm"]: row for row in result["results"]}


@pytest.mark.parametrize("name", TRIVIAL)
def test_a_baseline_beats_a_fixed_answer_on_a_simulated_voyage(at_sea, name):
    rows = at_sea[name], at_sea[TRIVIAL[name]]
    assert [row["reason"] for row in rows] == [None, None]
    own, trivial = (row["metrics"][TASKS[row["task"]].main_metric] for row in rows)
    assert own > trivial + 0.05


def test_the_median_beats_the_frames_as_they_were_lent(at_sea):
    assert at_sea["temporal_median"]["metrics"]["psnr_gain_db"] > 0


def test_the_tracker_beats_the_first_true_boxes_held_still_on_a_real_video(data, tmp_path):
    source = data / "tracking/PETS09-S2L1"
    import_mot(source, tmp_path / "run")
    options = {"parameters": {"kalman_tracker_2d": {"detector": "motion"}}}
    result = evaluate(
        tmp_path / "run", ["kalman_tracker_2d"], presets=["384x288@native"], **options
    )
    (row,) = result["results"]
    first = [line[2:] for line in (source / "gt.txt").read_text().split() if line.startswith("1,")]
    (tmp_path / "still.txt").write_text("".join(f"{n},{r}\n" for n in range(1, 201) for r in first))
    still = score_files("tracking_2d", source / "gt.txt", tmp_path / "still.txt")["metrics"]
    assert row["frames_scored"] == 200
    assert row["metrics"]["true_positives"] + row["metrics"]["missed"] == 1223
    assert row["metrics"]["hota"] > 2 * still["hota"] > 0


def test_boxes_keep_their_ids_through_a_crossing_and_a_missed_frame():
    tracker, lefts = BoxTracker(), []
    for n in range(21):
        boxes = [(100 + 10 * n, 50, 40, 20), (300 - 10 * n, 55, 40, 20)][: 1 if n == 6 else 2]
        seen = tracker.step(n * 10**8, [Detection("boat", box, 1) for box in boxes], 640)
        lefts.append({track: each.xywh_px[0] for track, each in seen.items()})
    assert list(lefts[6]) == [1]
    assert lefts[-1] == pytest.approx({1: 300, 2: 100}, abs=1)


def test_the_horizon_of_an_open_sea_parts_sky_from_water_in_a_halved_picture():
    waves = np.random.default_rng(0).normal(70, 5, (301, 403))
    is_sky = np.indices(waves.shape)[0] < 120
    mask = class_mask(np.uint8(np.where(is_sky, 200, waves)), DetectorSettings(max_pixels=40_000))
    assert np.mean(mask == np.where(is_sky, SKY, WATER)) > 0.98


def test_a_blur_that_lands_is_removed_from_a_panning_picture():
    noise = np.random.default_rng(0).integers(0, 256, (200, 340), np.uint8)
    wide, remover = cv2.equalizeHist(cv2.GaussianBlur(noise, (0, 0), 2)), DropRemover(0.1)
    for n in range(4):
        remover.restore(wide[:, 5 * n :][:, :300].copy(), n * 10**8)
    clean = wide[:, 20:320]
    wet = cv2.circle(clean.copy(), (150, 100), 20, 230, -1)
    assert cv2.PSNR(remover.restore(wet, 4 * 10**8), clean) > cv2.PSNR(wet, clean) + 6


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2), (17, 17), (20, 900)])
def test_a_tiny_or_blank_picture_is_still_answered(shape):
    blank, remover, motion = np.full(shape, 9, np.uint8), DropRemover(0.1), MovingObjects(10_000)
    for n in range(4):
        assert np.array_equal(remover.restore(blank, n * 10**8), blank)
        assert motion.find(blank) == []
    assert class_mask(blank, DetectorSettings()).shape == shape
    assert np.array_equal(instance_mask(blank, DetectorSettings()), np.zeros(shape))
