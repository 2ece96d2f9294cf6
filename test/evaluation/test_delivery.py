"""What algorithms are given, through the real replay node and real algorithm processes."""

import hashlib
import os

import cv2
import numpy as np
import pytest
from small_runs import (
    START_NS,
    TOPIC,
    Evaluation,
    camera_run,
    pinhole,
    samples,
    stamp_ns,
    stereo_run,
)

from reeds_ros.codec import FrameFormat
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.presets import STANDARD_PRESETS


def digest(pixels):
    return hashlib.sha256(np.ascontiguousarray(pixels)).hexdigest()[:16]


def top_bits(index):
    return (samples(index) >> 2).astype(np.uint8)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowd")
    probes = {
        **dict.fromkeys(("deep", "shallow"), "Watcher"),
        **dict.fromkeys(("mapper", "other_mapper"), "Mapper"),
        **{name: name for name in ("SlowToStart", "Keeper", "Littering", "Timed", "Threaded")},
        **{name: name for name in ("LooselyTyped", "Wide", "Narrow", "Greedy", "Twice")},
        "Manifold": "Manifold",
    }
    return Evaluation(
        camera_run(folder / "run"),
        folder / "out",
        probes,
        presets=["source@native", "80x40@4"],
        parameters={"deep": {"encoding": "mono16"}, "Timed": {"gain": 2.5}},
        timeout_s=4,
    )


def test_each_frame_is_decoded_once_for_all_instances(crowd):
    assert [row["reason"] for row in crowd.result["results"]] == [None] * 30
    assert crowd.result["runs"][0]["frames_decoded"] == 40


def test_full_size_pixels_are_bit_exact(crowd):
    deep, shallow = crowd.notes("deep"), crowd.notes("shallow")
    assert [note["digest"] for note in deep] == [digest(samples(n) << 6) for n in range(40)]
    assert [note["digest"] for note in shallow] == [digest(top_bits(n)) for n in range(40)]
    assert deep[0]["facts"] == [10, 0.002, 3.0, "camera_optical"]
    assert shallow[0]["facts"][0] == 8


def test_a_preset_is_cropped_scaled_and_on_its_ticks(crowd):
    notes = crowd.notes("shallow", "80x40@4")
    assert [note["stamp_ns"] for note in notes] == [stamp_ns(n) for n in range(0, 40, 5)]
    halved = cv2.resize(top_bits(5)[20:100], (80, 40), interpolation=cv2.INTER_AREA)
    assert notes[1]["digest"] == digest(halved)
    assert crowd.row("shallow", "80x40@4")["frames_offered"] == 8


def test_all_borrowers_map_the_same_pages_and_only_their_own_pools(crowd):
    *frames, end = crowd.notes("mapper")
    assert frames == crowd.notes("other_mapper")[:-1]
    assert {(note["place"][0], note["rights"]) for note in frames} == {
        (f"/memfd:reeds:{TOPIC}", "r--s")
    }
    assert [name.split()[1:3] for name in end["pools"]] == [
        ["160x120", "mono8"],
        ["80x40", "mono8"],
    ]


def test_a_kept_frame_never_changes(crowd):
    assert crowd.notes("Keeper") == [{"unchanged": [True] * 8}]


def test_a_slow_starter_gets_the_first_frame_and_loads_once(crowd):
    assert crowd.notes("SlowToStart")[0]["stamp_ns"] == START_NS
    assert crowd.log("SlowToStart").count("loading") == 1


def test_timers_run_in_order_on_the_runs_clock(crowd):
    events = [(note["event"], note.get("clock_ns", 0) - START_NS) for note in crowd.notes("Timed")]
    assert [at for event, at in events if event == "tick"] == [n * 250_000_000 for n in range(1, 8)]
    assert [at for event, at in events if event == "once"] == [330_000_000]
    assert [at for _, at in events[2:]] == sorted(at for _, at in events[2:])


def test_parameters_logging_and_transforms_work(crowd):
    made, transforms, *_ = crowd.notes("Timed")
    assert made == {"event": "made", "clock_ns": START_NS, "gain": 2.5}
    assert transforms["frames"] == ["camera_optical"]
    assert crowd.log("Timed").count("the run has ended") == 2
    assert crowd.row("Timed")["parameters"] == {"gain": 2.5}


@pytest.mark.parametrize("name", ["Threaded", "LooselyTyped"])
def test_threads_and_numpy_numbers_give_whole_answers(crowd, name):
    assert crowd.row(name)["frames_answered"] == 40
    assert crowd.row(name)["metrics"]["ap"] == pytest.approx(1.0)


def test_one_camera_in_two_encodings_is_offered_once(crowd):
    assert [note["shape"] for note in crowd.notes("Twice")] == [[120, 160], [120, 160, 3]] * 40
    assert crowd.row("Twice")["frames_offered"] == 40


def test_a_step_has_the_cores_that_it_asks_for(crowd):
    wide = min(2, len(os.sched_getaffinity(0)))
    assert crowd.notes("Narrow") == [{"cores": 1, "threads": "1"}] * 40
    assert crowd.notes("Wide") == [{"cores": wide, "threads": str(wide)}] * 40


def test_peak_memory_is_the_algorithms_own(crowd):
    greedy, modest = (crowd.row(name)["cost"]["peak_memory_mb"] for name in ("Greedy", "Narrow"))
    assert greedy - modest == pytest.approx(200, abs=15)


def test_a_span_of_video_is_decoded_from_its_key_frame_in_isolated_processes(tmp_path):
    run = camera_run(tmp_path / "run", codec="hevc")
    presets = ["source@native", "source@4"]
    seen = Evaluation(
        run,
        tmp_path / "out",
        {"w": "Watcher"},
        presets=presets,
        start_s=0.4,
        end_s=1.5,
        isolate=True,
    )
    every, some = (seen.notes("w", preset) for preset in presets)
    assert [note["digest"] for note in every] == [digest(top_bits(n)) for n in range(8, 30)]
    assert [note["stamp_ns"] for note in some] == [stamp_ns(n) for n in (10, 15, 20, 25)]
    assert every[0]["pid"] != some[0]["pid"]


def test_bayer_frames_come_raw_at_full_size_and_demosaiced_at_any(tmp_path):
    encodings = {"raw": "bayer_grbg16", "rgb": "rgb8", "bgr": "bgr8", "wrong": "bayer_rggb8"}
    seen = Evaluation(
        camera_run(tmp_path / "run", 2, layout="grbg"),
        tmp_path / "out",
        dict.fromkeys(encodings, "Watcher"),
        presets=["source@native", "80x60@native"],
        parameters={name: {"encoding": encoding} for name, encoding in encodings.items()},
    )
    assert [row["preset"] for row in seen.rows("raw")] == ["source@native"]
    assert seen.notes("raw")[0]["digest"] == digest(samples(0) << 6)
    rgb = cv2.cvtColor(top_bits(0), cv2.COLOR_BayerGB2RGB)  # OpenCV's older name for GRBG
    assert seen.notes("rgb")[0]["digest"] == digest(rgb)
    halved = cv2.resize(rgb, (80, 60), interpolation=cv2.INTER_AREA)
    assert seen.notes("bgr", "80x60@native")[0]["digest"] == digest(halved[..., ::-1])
    assert "did you mean 'bayer_grbg8'" in seen.row("wrong")["reason"]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    stereo_run((folder := tmp_path_factory.mktemp("rig")) / "run")
    probes = {name: name for name in ("Stereo", "RightOnly", "LastWord", "Blind", "Watcher")}
    return Evaluation(folder / "run", folder / "out", probes, presets=["source@native", "80x60@8"])


def test_a_stereo_pair_comes_together_and_a_lone_frame_is_counted(rig):
    pairs = [[digest(top_bits(n)), digest(top_bits(100 + n))] for n in range(20) if n != 16]
    assert [note["digests"] for note in rig.notes("Stereo")] == pairs
    assert rig.result["runs"][0]["frames_unpaired"] == 1
    assert rig.result["runs"][0]["frames_decoded"] == 39


def test_cameras_that_fire_together_are_selected_together(rig):
    pairs = [note["stamps_ns"] for note in rig.notes("Stereo", "80x60@8")]
    assert [right - left for left, right in pairs] == [4_000_000] * 8
    assert [note["stamp_ns"] for note in rig.notes("RightOnly", "80x60@8")] == [r for _, r in pairs]
    assert rig.notes("Stereo", "80x60@8")[0]["tx"] == pytest.approx(-0.5 * 1.26 * 80)


def test_without_a_camera_an_algorithm_runs_once_and_sweeps_come_at_their_end(rig):
    (row,) = rig.rows("Blind")
    assert (row["preset"], row["status"], row["frames_answered"]) == (None, "ok", 10)
    notes = rig.notes("Blind", None)
    assert [note["clock_ns"] for note in notes] == sorted(note["clock_ns"] for note in notes)
    assert [note["up"] for note in notes if note["role"] == "imu"] == [9.8] * 100
    clouds = [note for note in notes if note["role"] == "lidar"]
    assert [note["x"] for note in clouds] == [list(range(500 * n)) for n in range(10)]
    assert {note["clock_ns"] - note["stamp_ns"] for note in clouds[1:]} == {93_750_000}
    assert not any(note["writeable"] for note in clouds)


def test_the_clock_ends_with_the_run_whatever_others_take(rig):
    assert rig.notes("Blind", None)[-1]["clock_ns"] > stamp_ns(99, 100)
    assert rig.notes("LastWord") == [{"clock_ns": stamp_ns(99, 100)}]


def test_a_role_that_no_stream_plays_names_the_candidates(rig):
    assert "/left, /right with --input camera=TOPIC" in rig.row("Watcher")["reason"]


def test_a_marker_is_where_the_camera_info_puts_it_at_all_twelve_presets(tmp_path):
    camera = pinhole("camera_optical", (3208, 2200))
    x_px, y_px, _ = np.reshape(camera.k, (3, 3)) @ [0.21, -0.09, 1.0]
    across, down = (
        np.exp(-((np.arange(n) - at) ** 2) / 50) for n, at in ((3208, x_px), (2200, y_px))
    )
    marker = np.round(1023 * np.outer(down, across)).astype(np.uint16)
    with create_run(tmp_path / "run", calibration=Calibration(cameras={TOPIC: camera})) as run:
        writer = run.camera(TOPIC, FrameFormat(3208, 2200, 10))
        for index in range(-5, 6):
            writer.write(stamp_ns(index, 91), marker)
    seen = Evaluation(
        tmp_path / "run",
        tmp_path / "out",
        dict.fromkeys(("shallow", "deep"), "Marksman"),
        parameters={"deep": {"encoding": "mono16"}},
    )
    assert len(seen.result["results"]) == 24
    for name in ("shallow", "deep"):
        for preset in STANDARD_PRESETS:
            notes = seen.notes(name, preset)
            assert len(notes) == {None: 11, 30: 3, 10: 1}[preset.rate_hz]
            assert START_NS in [note["stamp_ns"] for note in notes]
            assert notes[0]["size"] == [preset.width, preset.height]
            assert max(note["miss_px"] for note in notes) < 0.1
