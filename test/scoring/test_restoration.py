"""PSNR and SSIM, and the raindrops."""

import cv2
import numpy as np
import pytest
from map_scenes import expected, play
from scoring_fixtures import SIZE, START_NS, evaluate

from reeds_ros.errors import DataError
from reeds_ros.presets.pixels import scale_by_area
from reeds_ros.presets.raindrops import lay_raindrops
from reeds_ros.scoring.files import score_files


def score(folder, clean, own, **options):
    for name, pixels in (("clean", clean), ("own", own)):
        cv2.imwrite(f"{folder / name}.png", pixels)
    return score_files("restoration", folder / "clean.png", folder / "own.png", options)["metrics"]


def wetted(clean, stamp_ns=START_NS, source_size=None):
    wet = np.empty_like(clean)
    lay_raindrops(clean, wet, source_size or clean.shape[1::-1], stamp_ns)
    return wet


def ramp(height, width):
    return np.uint8(np.linspace(200, 20, height)[:, None] + np.linspace(0, 40, width))


def test_scikit_image_s_figures_are_reproduced(data):
    paths = data / "codec/kodim16.png", data / "codec/computed_degraded_kodim16.png"
    metrics = score_files("restoration", *paths)["metrics"]
    names = {"psnr_db": "psnr_db", "ssim_gaussian": "ssim", "ssim_default": "ssim_uniform"}
    own = {key: metrics[name] for key, name in names.items()}
    assert own == pytest.approx(expected(data, "codec")["PSNR, SSIM"], rel=1e-6)


def test_the_peak_is_the_sensor_s_in_files(tmp_path):
    clean = np.full((12, 12), 400, np.uint16)
    for bits, peak in ((0, 65535), (10, 1023)):
        psnr_db = score(tmp_path, clean, clean + 1, file_bits=bits)["psnr_db"]
        assert psnr_db == pytest.approx(20 * np.log10(peak))
    with pytest.raises(DataError, match=r"clean.png: it holds 400, but file_bits allows 255"):
        score(tmp_path, clean, clean, file_bits=8)


def test_the_peak_is_the_sensor_s_in_a_run_and_only_whole_seconds_count(tmp_path):
    off_by_one, black = (np.full(SIZE[::-1], value << 6, np.uint16) for value in (401, 0))
    (row,) = evaluate(tmp_path, None, play("own", "restoration", [off_by_one, black, black]))
    assert row["metrics"]["psnr_db"] == pytest.approx(20 * np.log10(1023))
    assert row["frames_scored"] == 1


def test_a_tiny_picture_has_no_ssim_and_a_wrong_file_is_named(tmp_path):
    metrics = score(tmp_path, ramp(5, 30), ramp(5, 30))
    assert (metrics["psnr_db"], metrics["ssim"]) == (100, None)
    with pytest.raises(DataError, match=r"own.png: it is \(6, 30\) uint8, but its truth is"):
        score(tmp_path, ramp(5, 30), ramp(6, 30))
    whole = (tmp_path / "clean.png").read_bytes()
    for end in range(0, len(whole) - 20, 7):
        (tmp_path / "own.png").write_bytes(whole[:end])
        with pytest.raises(DataError, match=r"own.png"):
            score_files("restoration", tmp_path / "clean.png", tmp_path / "own.png")


def test_drops_depend_on_the_stamp_alone_and_leave_most_of_the_picture():
    clean = ramp(240, 320)
    assert np.array_equal(wetted(clean), wetted(clean))
    now, later = (wetted(clean, START_NS + ns) != clean for ns in (0, 500_000_000))
    assert 0.04 < now.mean() < 0.2
    assert (now & later).sum() < 0.3 * now.sum()


def test_drops_lie_in_the_same_place_of_the_scene_at_every_preset():
    clean = ramp(480, 640)
    small_clean, small_wet = np.empty((2, 150, 280), np.uint8)
    scale_by_area(clean, small_clean)
    scale_by_area(wetted(clean), small_wet)
    changes = (
        np.ravel(each - np.float32(small_clean))
        for each in (small_wet, wetted(small_clean, source_size=(640, 480)))
    )
    assert np.corrcoef(*changes)[0, 1] > 0.95


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2, 3), (40, 60, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_drops_on_white_do_not_wrap_round(shape, dtype):
    white = np.full(shape, np.iinfo(dtype).max, dtype)
    assert wetted(white).min() > 0.6 * white.max()
