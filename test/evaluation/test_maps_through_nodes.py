"""Depth, disparity and flow through the real nodes, at presets that are scaled and cropped."""

import map_probes
import numpy as np
import pytest
from small_runs import START_NS, TOPIC, Evaluation, pinhole, samples

from reeds_ros.codec import FrameFormat
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import MapKind, MapTruth, Truth

SIZE = (192, 120)
# A third of the size, so that the presets' pixel centres are true pixels' centres.
EXACT, SPOILT, SILENT = "64x32@10", "64x30@10", "64x28@10"
PROBES = {"depth": "Depth", "video": "InverseVideoDepth", "stereo": "Disparity", "flow": "Flow"}
MAIN = {"depth": "absrel", "video": "absrel", "stereo": "d1_percent", "flow": "epe_px"}


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder, camera = tmp_path_factory.mktemp("maps"), pinhole("camera_optical", SIZE)
    times_s = np.arange(7) / 20
    stamps_ns = START_NS + 50_000_000 * np.arange(7)
    # Most frames end two flows, of which the rate must choose the longer.
    ends, starts = np.array([(n, n - back) for n in range(7) for back in (1, 2) if n >= back]).T

    def still(kind, function):
        return MapTruth(kind, TOPIC, stamps_ns, lambda n: function(camera.k, SIZE, times_s[n]), "")

    def flow(n):
        return map_probes.flow_px(camera.k, SIZE, times_s[ends[n]], times_s[starts[n]])

    maps = [
        still(MapKind.DEPTH, map_probes.depth_m),
        still(MapKind.DISPARITY, map_probes.disparity_px),
        MapTruth(MapKind.FLOW, TOPIC, stamps_ns[ends], flow, "", stamps_ns[starts]),
    ]
    roles = {"camera": TOPIC, "left": TOPIC}
    with create_run(folder / "run", roles=roles, calibration=Calibration({TOPIC: camera})) as run:
        frames = run.camera(TOPIC, FrameFormat(*SIZE, 10))
        for index, stamp_ns in enumerate(stamps_ns.tolist()):
            frames.write(stamp_ns, samples(index, SIZE))
        run.add_truth(Truth(maps=maps))
    presets = [EXACT, SPOILT, SILENT]
    return Evaluation(folder / "run", folder / "out", PROBES, map_probes.__file__, presets=presets)


@pytest.mark.parametrize("name", PROBES)
def test_truth_is_perfect_a_worse_answer_worse_and_silence_worst(evaluation, name):
    rows = [evaluation.row(name, preset) for preset in (EXACT, SPOILT, SILENT)]
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert [row["frames_scored"] for row in rows] == [3 if name == "flow" else 4] * 3
    exact, spoilt, silent = (row["metrics"][MAIN[name]] for row in rows)
    assert exact == pytest.approx(0, abs=1e-5)
    assert 0.005 < spoilt < silent
    assert [row["metrics"]["density"] for row in rows] == [1, 1, 0]


def test_what_an_algorithm_declares_decides_its_league(evaluation):
    assert evaluation.row("depth", SPOILT)["league"] == "metric"
    assert evaluation.row("depth", SPOILT)["metrics"]["absrel"] == pytest.approx(0.5)
    video = evaluation.row("video", EXACT)
    assert (video["league"], video["options"]["depth"]) == ("relative", "inverse")
    assert video["metrics"]["tgse_m2"] == pytest.approx(0, abs=1e-9)


def test_the_report_has_each_task_s_picture(evaluation):
    report = (evaluation.out / "report.html").read_text()
    for caption in ("s depth, from", "s disparity, from", "Hue is direction"):
        assert caption in report
