import math

import numpy as np
import pytest
from map_scenes import expected, flat, maps, play, slope
from scoring_fixtures import SIZE, evaluate, make_run, score_run

from reeds_ros.datasets.rgbd import import_rgbd
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run
from reeds_ros.scoring import RunScorer, depth_frames
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.metrics.depth_alignment import fit_depths
from reeds_ros.scoring.metrics.depth_errors import Limits, change_errors, depth_errors
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.settings import options_of
from reeds_ros.truth import MapKind, Truth
from reeds_ros.truth.map_files import read_map_file

MONO, VIDEO = "monocular_depth", "video_depth"
OUR_NAMES = {"rmse": "rmse_m", "tgm": "tgm_m", "tgse": "tgse_m2"}
LIMITS = Limits(0.1, 30, 100, 1000)


@pytest.fixture(scope="module")
def kinect(data, tmp_path_factory):
    """The rows of RPX's reference cases, by name, on the imported 7-Scenes frames."""
    folder, source = tmp_path_factory.mktemp("kinect"), data / "rgbd_7scenes"
    import_rgbd(source, folder / "run")
    depths = [read_map_file(path, MapKind.DEPTH) for path in sorted(source.glob("*.depth.png"))]
    late = [np.nan_to_num(each, nan=2.0) for each in depths[:-5]]
    with open_run(folder / "run") as run:
        stamps_ns = list(run.stamps("/camera/image"))

        def case(name, answers, task=MONO, **options):
            own_ns = stamps_ns[-len(answers) :]
            made = play(name, task, answers, stamps_ns=own_ns, size=(640, 480), **options)
            object.__setattr__(made[0], "frame_id", "camera_optical")
            return made

        plays = [
            case("core", late),
            case("video", late, VIDEO, min_depth_m=0.3, max_depth_m=5),
            case("median", [d / 2 for d in late], depth="relative", depth_alignment="median"),
            case("ls_affine", [d / 2 + 0.25 for d in late], depth="relative"),
            case("ls_disparity", [1 / d for d in late], depth="inverse"),
            case("sensor", [np.nan_to_num(each) for each in depths]),
        ]
        score_run(folder / "out", run, plays)
        rows = write_results(folder / "out", [run])["results"]
    return {row["algorithm"]: row for row in rows} | {"out": folder / "out"}


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("core", "depth, core protocol"),
        ("video", "video depth"),
        *((each, f"relative depth, {each}") for each in ("median", "ls_affine", "ls_disparity")),
    ],
)
def test_rpx_s_reference_figures(data, kinect, name, case):
    figures, metrics = expected(data, "rgbd_7scenes")[case], kinect[name]["metrics"]
    figures.pop("absrel_per_frame", None)
    assert {key: metrics[OUR_NAMES.get(key, key)] for key in figures} == pytest.approx(
        figures, rel=1e-4
    )
    rpx = metrics["rpx_absrel"], metrics["rpx_rmse_m"]
    assert rpx == pytest.approx((figures["absrel"], figures["rmse"]), rel=1e-4)
    assert "sampled_pixels" not in kinect[name]["unscored"]


def test_rpx_s_figure_for_each_frame(data, kinect):
    import pyarrow.parquet

    rows = pyarrow.parquet.read_table(kinect["out"] / "per_sample_metrics.parquet").to_pylist()
    found = [row["absrel"] for row in rows if row["algorithm"] == "core"]
    wanted = expected(data, "rgbd_7scenes")["depth, core protocol"]["absrel_per_frame"]
    assert found == pytest.approx(wanted, rel=1e-4)


def test_rpx_s_temporal_stability(data, kinect):
    cases, found = expected(data, "rgbd_7scenes"), kinect["sensor"]["robustness"]
    plain, posed = (cases[f"TS of the sensor depth, {w} poses"]["ts"] for w in ("no", "with"))
    assert found["temporal_stability"] == found["rpx_ts"] == pytest.approx(plain, rel=1e-6)
    assert found["rpx_ts_posed"] == pytest.approx(posed, rel=1e-6)


def by_name(folder, truth, *plays):
    return {row["algorithm"]: row for row in evaluate(folder, Truth(maps=truth), *plays)}


@pytest.mark.parametrize("depth", ["metric", "relative"])
def test_no_hole_or_silence_beats_the_wildest_answer(tmp_path, depth):
    true_m = slope(2, 900)
    wild = np.where(true_m < 500, np.float32(1e30), np.float32(1e-30))
    holey = wild.copy()
    holey[::2] = np.nan
    cases = {"wild": [wild] * 2, "holey": [holey] * 2, "once": [wild, None], "silent": [None] * 2}
    plays = [play(name, VIDEO, answers, depth=depth) for name, answers in cases.items()]
    rows = by_name(tmp_path, [maps("depth", [true_m] * 2)], *plays)
    for key in ("absrel", "rmse_m", "rmselog", "silog", "tgm_m", "tgse_m2"):
        wild, holey, once, silent = (rows[name]["metrics"][key] for name in cases)
        assert wild <= min(holey, once) * (1 + 1e-6)
        assert max(holey, once) <= silent * (1 + 1e-6)
    assert [rows[name]["metrics"]["density"] for name in cases] == [1, 0.5, 0.5, 0]
    assert rows["silent"]["metrics"]["delta3"] == 0
    assert rows["silent"]["metrics"]["absrel_answered"] is None
    assert rows["once"]["robustness"]["temporal_stability"] is None


def test_a_hole_costs_the_worse_end_of_the_range():
    holes, true_m = np.float32([np.nan, np.nan]), np.float32([10, 800])
    errors = depth_errors(holes, true_m, LIMITS)
    assert errors["absrel"] == pytest.approx((990 / 10 + 799.9 / 800) / 2)
    assert errors["rmselog"] == pytest.approx(math.hypot(np.log(100), np.log(8000)) / 2**0.5)
    assert change_errors(holes, true_m, true_m, true_m, LIMITS)["tgm_m"] == pytest.approx(999.9)


def test_the_range_and_its_bands_are_settings(tmp_path):
    true_m = np.repeat(np.float32([10, 50, 200, 5000]), 30)[:, np.newaxis] * flat(1)
    answer = true_m * np.repeat(np.float32([1.1, 1.2, 1.3, 9]), 30)[:, np.newaxis]
    rows = by_name(
        tmp_path,
        [maps("depth", [true_m])],
        play("water", MONO, [answer]),
        play("close", MONO, [answer], max_depth_m=55),
        play("table", MONO, [answer], max_depth_m=5),
    )
    keys = ("absrel", "absrel_near", "absrel_mid", "absrel_far")
    assert [rows["water"]["metrics"][k] for k in keys] == pytest.approx([0.2, 0.1, 0.2, 0.3], 1e-5)
    assert rows["water"]["metrics"]["rpx_absrel"] == pytest.approx(8.6 / 4, 1e-5)
    assert rows["close"]["metrics"]["absrel"] == pytest.approx(0.1, 1e-5)
    assert rows["close"]["metrics"]["absrel_far"] is None
    assert rows["table"]["frames_scored"] == 0
    assert set(rows["table"]["metrics"].values()) == {None}


def test_millimetres_and_infinity(tmp_path):
    rows = by_name(
        tmp_path,
        [maps("depth", [flat(2)])],
        play("mm", MONO, [flat(2500).astype(np.uint16)]),
        play("far", MONO, [flat(np.inf)]),
        play("bytes", MONO, [flat(2).astype(np.uint8)]),
        play("small", MONO, [flat(2)[1:]]),
    )
    assert rows["mm"]["metrics"]["absrel"] == pytest.approx(0.25)
    assert (rows["far"]["metrics"]["absrel"], rows["far"]["metrics"]["density"]) == (499, 1)
    assert "takes 32FC1 or 16UC1" in rows["bytes"]["reason"]
    assert "160x119, but the preset is 160x120" in rows["small"]["reason"]


@pytest.mark.parametrize("depth", ["metric", "relative", "inverse"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_bits_give_finite_figures(tmp_path, depth):
    noise = np.random.default_rng(0).integers(0, 1 << 32, (2, *SIZE[::-1]), np.uint32)
    truth = [maps("depth", [slope(2, 50)] * 2), maps("classes", [slope(0, 2).astype("u2")] * 2)]
    (row,) = by_name(tmp_path, truth, play("a", VIDEO, noise.view("f4"), depth=depth)).values()
    assert row["metrics"]["absrel"] > 0.5
    figures = [*row["metrics"].values(), *row["robustness"].values()]
    assert all(math.isfinite(each) for each in figures if isinstance(each, float))


def test_one_fit_serves_the_whole_run(tmp_path):
    truth = [slope(5, 50), slope(10, 80)]
    rows = by_name(
        tmp_path,
        [maps("depth", truth)],
        play("steady", MONO, [d * 3 - 40 for d in truth], depth="relative"),
        play("log", MONO, [np.log(d) - 3 for d in truth], depth="relative", depth_alignment="log"),
        play("inverse", MONO, [7 / d for d in truth], depth="inverse", depth_alignment="median"),
        play("drifting", MONO, [truth[0], truth[1] * 3], depth="relative"),
        play("reversed", MONO, [100 - d for d in truth], depth="relative"),
    )
    absrel = {name: row["metrics"]["absrel"] for name, row in rows.items()}
    assert max(absrel["steady"], absrel["log"], absrel["inverse"]) < 1e-5
    assert min(absrel["drifting"], absrel["reversed"]) > 0.1
    assert "wrong way round" in rows["reversed"]["unscored"]["reversed_depth"]


def test_the_streamed_fit_is_numpy_s():
    random = np.random.default_rng(1)
    true_m = [random.uniform(1, 20 * n, 50 * n).astype("f4") for n in (1, 2, 3)]
    answers = [np.float32(1e4 + d + random.normal(0, 3, len(d))) for d in true_m]
    fit = fit_depths("affine", zip(answers, true_m, strict=True), LIMITS)
    wanted = np.polyfit(*(np.concatenate(each, dtype=float) for each in (answers, true_m)), 1)
    assert (fit.slope, fit.offset) == pytest.approx(wanted)


def test_a_long_run_of_relative_depth_keeps_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(depth_frames, "KEPT_PIXELS", 8000)
    true_m = slope(5, 50)
    answer = true_m * np.random.default_rng(0).uniform(0.8, 1.2, true_m.shape).astype("f4")
    described, steps = play("a", MONO, [answer] * 8, depth="relative", depth_alignment="median")
    with make_run(tmp_path / "run", Truth(maps=[maps("depth", [true_m] * 8)])) as run:
        scorer = RunScorer(run, 0, [described], tmp_path / "stuck")
        for step in steps[:1] * 50:
            scorer.add(0, step)
        (kept,) = (tmp_path / "stuck").rglob("*.depths")
        assert kept.stat().st_size == 4 * 8000 * 8
        score_run(tmp_path / "out", run, [(described, steps)])
        (row,) = write_results(tmp_path / "out", [run])["results"]
    assert row["metrics"]["absrel"] == pytest.approx(0.1, abs=0.004)
    assert "1000 pixels of each frame" in row["unscored"]["sampled_pixels"]
    assert not list((tmp_path / "out").rglob("*.depths"))


def test_stability_needs_no_truth(tmp_path):
    left, right = slope(10, 20), slope(10, 20)
    left[:, 80:] = right[:, :80] = np.nan
    flicker, apart = evaluate(
        tmp_path,
        None,
        play("flicker", MONO, [slope(10, 20), slope(11, 21), None, slope(50, 90)]),
        play("apart", MONO, [left, right]),
    )
    assert flicker["robustness"]["temporal_stability"] == pytest.approx(0.9)
    assert flicker["robustness"]["rpx_ts_posed"] is None
    assert (flicker["frames_scored"], flicker["metrics"]["absrel"]) == (0, None)
    assert "has no true map of depth for /camera/image" in flicker["unscored"]["absrel"]
    assert (apart["robustness"]["temporal_stability"], apart["robustness"]["rpx_ts"]) == (None, 1)


def test_depth_edges_are_compared_with_the_true_masks(tmp_path):
    mask = np.zeros(SIZE[::-1], np.uint16)
    mask[30:60, 40:90] = 1
    true_m = np.where(mask, np.float32(10), np.float32(40))
    rows = by_name(
        tmp_path,
        [maps("depth", [true_m]), maps("instances", [mask])],
        play("sharp", MONO, [true_m]),
        play("inverse", MONO, [1 / true_m + 50], depth="inverse"),
        play("shifted", MONO, [np.roll(true_m, (12, 12), (0, 1))]),
    )
    sharp, inverse, shifted = (row["robustness"]["edge_agreement"] for row in rows.values())
    assert sharp == inverse > 0.85
    assert shifted < 0.15


def test_a_map_of_another_size_is_named(tmp_path):
    (row,) = evaluate(
        tmp_path, Truth(maps=[maps("depth", [flat(2)[:60]])]), play("a", MONO, [None])
    )
    assert "is 160x60, but the camera gives 160x120" in row["unscored"]["absrel"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min_depth_m": 0}, "both from 0.001"),
        ({"min_depth_m": 5, "max_depth_m": 5}, "must be less than"),
        ({"near_depth_m": 200}, "cannot exceed"),
        ({"depth_alignment": "disparity"}, "needs depth=inverse"),
    ],
)
def test_options_that_make_no_sense(given, message):
    with pytest.raises(UsageError, match=message):
        options_of(MONO, given, {})


def test_folders_are_paired_by_name_in_counting_order(tmp_path):
    for name in ("truth", "estimate"):
        (tmp_path / name).mkdir()
    for number in (8, 9, 10):
        np.save(tmp_path / f"truth/{number}.npy", slope(2, 5) + number)
        np.savez(tmp_path / f"estimate/{number}.npz", slope(2, 5) + number - 12)
    folders = tmp_path / "truth", tmp_path / "estimate"
    result = score_files(VIDEO, *folders, {"depth": "relative"})
    assert (result["frames_scored"], result["metrics"]["density"]) == (3, 1)
    assert result["metrics"]["absrel"] == pytest.approx(0, abs=1e-6)
    assert result["robustness"]["temporal_stability"] == pytest.approx(2 / 3)
    (tmp_path / "estimate/9.npz").unlink()
    result = score_files(VIDEO, *folders, {"depth": "relative"})
    assert result["metrics"]["density"] == pytest.approx(2 / 3)
    assert "holes: 1, the first 9.npy" in result["unscored"]["missing_estimates"]


def test_depths_in_the_wrong_unit_are_remarked_on(tmp_path):
    plays = [play(f"at_{value}", MONO, [flat(value)]) for value in (12, 10_000)]
    rows = evaluate(tmp_path, Truth(maps=[maps("depth", [flat(10)])]), *plays)
    assert ["depth_scale" in row["unscored"] for row in rows] == [False, True]
