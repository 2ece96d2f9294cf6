from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from scoring_fixtures import (
    BOAT_FROM_CAMERA,
    START_NS,
    box_steps,
    box_truth,
    evaluate,
    instance,
    make_run,
    pose_steps,
    pose_truth,
    score_run,
    voyage,
)

from reeds_ros.codec.frame_format import BAYER_PATTERNS
from reeds_ros.scoring import sketches
from reeds_ros.scoring.report.charts import logarithmic_axis, path_map, plan_map
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import Outcome, Status
from reeds_ros.truth import Truth

MARKUP = '"><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.size = [], "", path.stat().st_size
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def picture(self):
        jpeg = b64decode(self.all("image")[0]["href"].partition(",")[2])
        return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_UNCHANGED)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    boxes = box_truth({n: [(1, (40, 50, 20, 10))] for n in range(3)}).boxes_2d
    truth = Truth(pose_truth(voyage(1000)).poses, boxes)
    plays = [
        (
            instance(f"boxes_{n}", "detection_2d", preset),
            box_steps([[(1, (40, 20, 20 + n, 10))]] * 3),
        )
        for n in range(8)
        for preset in ("160x60@native", "160x60@10")
    ]
    plays.append((instance("path", "odometry"), pose_steps(voyage(1000) @ BOAT_FROM_CAMERA)))
    plays.append((instance("broken", "odometry"), [], Outcome(Status.CRASHED, f"why {MARKUP}")))
    with make_run(folder / "run", truth, run_id=MARKUP, simulated=True) as run:
        score_run(folder / "out", run, plays, presets_left_out={"1280x720@30": "it is too small"})
        write_results(folder / "out", [run])
    return Page(folder / "out/report.html")


def test_the_report_needs_nothing_else_and_users_text_stays_text(page):
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img", "iframe"}
    assert all(
        attributes.get("href", "#").startswith(("#", "data:")) for _, attributes in page.tags
    )
    assert "url(" not in page.text
    assert f"why {MARKUP}" in page.text


def test_the_report_says_what_the_figures_rest_on(page):
    for words in ("Simulated data.", "Labels: made up", "1280x720@30 (it is too small)", "boxes_7"):
        assert words in page.text


def test_every_score_is_a_mark_but_drawings_do_not_grow_with_the_evaluation(page):
    assert len([circle for circle in page.all("circle") if circle["class"] != "start"]) == 16
    assert (len(page.all("image")), len(page.all("use"))) == (3, 12)
    assert [len(line["points"].split()) for line in page.all("polyline")] == [240, 240]
    assert page.size < 60_000


def test_a_sample_frame_is_the_runs_own_and_is_cropped_as_the_preset_is(page):
    pixels = page.picture()
    assert (pixels.shape, pixels.mean()) == ((120, 160), pytest.approx(400 / 4, abs=1))
    assert page.all("use")[0]["transform"] == "translate(-0.0 -30.0) scale(160.0 120.0)"
    assert page.all("rect")[0] == {"x": "40.0", "y": "20.0", "width": "20.0", "height": "10.0"}


@pytest.mark.parametrize("layout", BAYER_PATTERNS)
def test_a_bayer_frame_is_shown_in_its_colours(tmp_path, layout):
    tile = np.reshape([{"r": 800, "g": 400, "b": 80}[colour] for colour in layout], (2, 2))
    with make_run(tmp_path / "run", box_truth({0: [(1, (0, 0, 9, 9))]}), 1, layout, tile) as run:
        score_run(tmp_path, run, [(instance("a", "detection_2d"), box_steps([None]))])
        write_results(tmp_path, [run])
    assert Page(tmp_path / "report.html").picture()[60, 80].tolist() == pytest.approx(
        [20, 100, 200], abs=3
    )


def test_a_frame_that_cannot_be_read_costs_only_its_picture(tmp_path):
    play = (instance("a", "detection_2d"), box_steps([None] * 6))
    (row,) = evaluate(tmp_path, box_truth({5: [(1, (0, 0, 9, 9))]}), play)
    assert row["metrics"]["ap"] == 0
    assert "No picture: the frame is not logged" in Page(tmp_path / "out/report.html").text


@pytest.mark.parametrize("values", [[0], [3.1], [0.011, 0.019], [1e-15, 1e15]])
def test_an_axis_has_a_few_ticks_and_holds_every_value(values):
    axis = logarithmic_axis(values, (0, 100))
    assert 2 <= len(axis.ticks()) <= 10
    assert all(0 < axis.place(value) < 100 for value in values)


def test_a_path_that_runs_away_does_not_shrink_the_truth():
    drawn = path_map({"truth": [[0, 0, 0], [10, 0, 4]], "path": [[0, 0, 0], [1e15, 0, 0]]})
    start, end = (float(point.split(",")[0]) for point in drawn["truth"].split())
    assert end - start > 100
    assert drawn["axes"] == ["x", "z"]


def drawn(folder, monkeypatch, sketch_of, algorithms=1):
    """The report of a task whose scorer gives this sketch."""
    scorer = SCORERS["detection_2d"]
    judge = scorer.judge
    monkeypatch.setattr(
        scorer, "judge", lambda own, a: replace(judge(own, a), sketch=sketch_of(own.setting))
    )
    plays = [(instance(f"a{n}", "detection_2d"), box_steps([None])) for n in range(algorithms)]
    evaluate(folder, box_truth({0: [(1, (0, 0, 9, 9))]}), *plays)
    return Page(folder / "out/report.html")


def test_prompts_about_one_frame_share_its_picture_and_show_lines(tmp_path, monkeypatch):
    frames = [
        {"stamp_ns": START_NS + 4000 * n, "caption": MARKUP, "lines": [[1, 2, 3, 4.04 + n]]}
        for n in range(2)
    ]
    page = drawn(tmp_path, monkeypatch, lambda setting: sketches.frames_sketch(setting, frames))
    assert (len(page.all("image")), len(page.all("use")), page.all("script")) == (1, 2, [])
    assert page.text.count(MARKUP) == 2
    assert {"d": "M1 2 3 5.0"} in page.all("path")


def test_a_panel_that_algorithms_share_is_embedded_once(tmp_path, monkeypatch):
    def sketch_of(setting):
        grey = 20 * int(setting.instance.algorithm[1])
        pictures = {
            MARKUP: np.full((30, 40), 200, np.uint8),
            "own": np.full((30, 40, 3), grey, "u1"),
        }
        return sketches.panels_sketch(MARKUP, pictures)

    page = drawn(tmp_path, monkeypatch, sketch_of, algorithms=6)
    assert (len(page.all("image")), len(page.all("use")), page.all("script")) == (5, 8, [])
    assert (page.picture().shape, page.picture().mean()) == ((30, 40), 200)


def test_a_plan_is_to_one_scale_and_thinned_whatever_it_holds(tmp_path, monkeypatch):
    cloud = np.random.default_rng(0).uniform(0, 10, (20_000, 1, 2))
    sketch = sketches.plan_sketch(
        MARKUP, truth=[[(0, 0), (10, 0), (10, 10)]], answers=[[(np.nan, 0)], *cloud]
    )
    page = drawn(tmp_path, monkeypatch, lambda _: sketch)
    line, dots = (path["d"] for path in page.all("path")[:2])
    assert line == "M68,212 252,212 252,28"
    assert 700 < dots.count("h0") <= 800
    assert (MARKUP in page.text, "nan" in dots, page.all("script")) == (True, False, [])
    assert plan_map(sketches.plan_sketch("nothing")) == {}
