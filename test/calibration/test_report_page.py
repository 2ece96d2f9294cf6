"""`reeds calibrate report`, and where it draws lidar and radar."""

import re
import shutil
from base64 import b64decode
from dataclasses import replace

import cv2
import numpy as np
import pytest
import quay_scene as quay
from quay_scene import LEFT, START_NS

from reeds_ros.calibration.findings import Estimate, Findings, SensorFindings, append
from reeds_ros.calibration.overlay import Rig
from reeds_ros.cli.calibrate.report import write_report
from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind

TURNED = quay.MOUNTS["left"] @ quay.pose((0, 0, 0), angles_deg=(0, 2, 0))
FINDINGS = Findings(
    method="extrinsics",
    run="<script>",
    sensors={
        LEFT: SensorFindings(
            estimates={"yaw_deg": Estimate(value=1.23456, deviation=0.012, before=3)},
            residuals={"corners": 12345},
            kept={"x_m": "too little <b>motion</b>"},
        )
    },
)


@pytest.fixture(scope="module")
def path(quay_run, tmp_path_factory):
    path = shutil.copytree(quay_run, tmp_path_factory.mktemp("report") / "run")
    with open_run(path) as run:
        append(run, run.calibration.remounted("left", "base_link", TURNED), FINDINGS)
    return path


def test_lidar_is_drawn_where_it_belongs_only_under_the_right_calibration(quay_run):
    def share_right(calibration):
        marks = Rig(run, calibration, quay.true_poses()).marks(LEFT, stamp_ns := START_NS + 10**9)
        rays = quay.raw_rays(marks.lidar_px)
        depths_m, met = quay.cast("left", rays, quay.left_time_s(stamp_ns))
        shares = marks.ranges_m / depths_m / np.linalg.norm(rays, axis=1) - 1
        return np.mean(np.abs(shares[np.isin(met, [quay.QUAY, quay.SIGN])]) < 1e-3)

    with open_run(quay_run) as run:
        assert share_right(run.calibration) > 0.98
        assert share_right(replace(run.calibration, time_offsets_ns={})) < 0.8
        assert share_right(run.calibration.remounted("left", "base_link", TURNED)) < 0.5


def test_radar_is_drawn_at_the_waterline(small_voyage):
    with open_run(small_voyage) as run:
        truth, topic = run.truth(), run.roles["camera"]
        classes = truth.map(MapKind.CLASSES, topic)
        marks = Rig(run, run.calibration, truth.poses).marks(topic, int(classes.stamps_ns[0]))
    is_water = (classes.load(0) == 1).astype(np.uint8)
    shore = cv2.morphologyEx(is_water, cv2.MORPH_GRADIENT, np.ones((9, 9)))
    columns, rows = np.rint(marks.radar_px).astype(int).T
    assert len(rows) > 50
    assert shore[rows, columns].mean() > 0.7 > 10 * shore.mean()


def test_the_page_holds_every_version_and_every_camera(path, tmp_path):
    assert main(["calibrate", "report", str(path), "--out", str(tmp_path / "a.html")]) == 0
    page = (tmp_path / "a.html").read_text()
    for text in ("Before: version 0001", "After: version 0002", "It was given", "corners 12345"):
        assert text in page
    assert "<td>3.000<td>1.235<td>0.012" in page
    assert re.findall(r"<th>(/\S+)\s+<td>([\d.]+)", page) == [(LEFT, "2.000")]
    assert ("<script" in page, "<b>motion" in page, "http" in page[400:]) == (False,) * 3
    files = [np.frombuffer(b64decode(each), np.uint8) for each in re.findall('64,(.*?)"', page)]
    pictures = np.array([cv2.imdecode(file, cv2.IMREAD_COLOR)[:730] for file in files])
    assert (np.ptp(pictures, axis=3) > 40).mean(axis=(1, 2)).min() > 0.005  # marks have colour
    differ = (pictures[0::2] != pictures[1::2]).any(axis=(1, 2, 3))
    assert differ.tolist() == [True, True, False, False]


def test_the_page_says_what_it_could_not_draw_and_that_it_had_no_poses(path, tmp_path):
    copy = shutil.copytree(path, tmp_path / "run", ignore=shutil.ignore_patterns("truth"))
    with open_run(copy) as run:
        after = replace(run.calibration, cameras={LEFT: run.calibration.cameras[LEFT]})
        before, stamp_ns = replace(after, cameras={}), START_NS + 25 * 10**8
        write_report(tmp_path / "a.html", run, before, after, {"Found": FINDINGS}, stamp_ns)
    page = (tmp_path / "a.html").read_text()
    for text in ("no true poses", "/right/image: the calibration has no such", "At 2.50 s"):
        assert text in page
    assert re.search(r"\s0 lidar points", page)


@pytest.mark.parametrize(
    ("words", "message"), [("--before 7", "only 0001, 0002"), ("--at 9", "past the run's end")]
)
def test_wrong_use_is_named(path, tmp_path, capsys, words, message):
    out = str(tmp_path / "a.html")
    assert main(["calibrate", "report", str(path), "--out", out, *words.split()]) == 2
    assert message in capsys.readouterr().err
