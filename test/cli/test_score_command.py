import json

import pytest

from reeds_ros.cli import main

TRUTH = "".join(f"{n} {n} {n * n} 0 0 0 0 1\n" for n in range(5))
DOUBLED = "".join(f"{n}.009 {2 * n} {2 * n * n} 0 0 0 0 1\n" for n in range(4))
KITTI = "1 0 0 0 0 1 0 0 0 0 1 0\n"
BOX = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
COCO = json.dumps({"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [BOX]})


@pytest.fixture
def score(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(task, truth, estimate, *flags):
        (tmp_path / "truth").write_text(truth)
        (tmp_path / "estimate").write_text(estimate)
        status = main(["score", task, "--truth", "truth", "--estimate", "estimate", *flags])
        return status, *capsys.readouterr()

    return run


def test_the_alignment_is_se3_unless_another_is_asked_for(score):
    rigid, similar = (
        json.loads(score("odometry", TRUTH, DOUBLED, "--json", *flags)[1])
        for flags in ((), ("--align", "Sim3"))
    )
    assert (rigid["options"], rigid["frames_scored"]) == ({"align": "se3"}, 4)
    assert rigid["metrics"]["ate_rmse_m"] == pytest.approx(13.5**0.5)
    assert similar["metrics"]["ate_rmse_m"] < 1e-9
    assert similar["metrics"]["scale"] == pytest.approx(0.5)


def test_the_text_gives_each_figure_or_why_there_is_none(score):
    status, text, _ = score("odometry", TRUTH, DOUBLED + "3.5 0 0 0 0 0 0 1\n")
    lines = dict(line.split(maxsplit=1) for line in text.splitlines())
    assert (status, lines["ate_rmse_m"]) == (0, "3.67423")
    assert lines["drift_percent"] == "- (the true path is under 100 m)"
    assert lines["unpaired_poses"] == "estimated poses with no true one within 0.01 s: 1"


@pytest.mark.parametrize(("boxes", "ap"), [([BOX], 1), ([], 0), ([BOX | {"category_id": 0}], 0)])
def test_coco_results_are_scored_silently(score, boxes, ap):
    results = json.dumps([box | {"score": 0.5} for box in boxes])
    result = json.loads(score("detection_2d", COCO, results, "--json")[1])
    assert result["metrics"]["ap"] == ap
    assert ("unknown_classes" in result["unscored"]) == (bool(boxes) and not ap)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("odometri", TRUTH, TRUTH), 2, "did you mean 'odometry'?"),
        (("detection_2d", COCO, "[]", "--align", "se3"), 2, "has no option 'align'"),
        (("detection_2d", TRUTH, "[]"), 1, "truth, line 1, column 3: it is not JSON"),
        (("odometry", COCO, TRUTH), 1, "truth: it holds no poses"),
        (("odometry", TRUTH, KITTI), 1, "estimate: KITTI rows have no stamps"),
        (("odometry", KITTI * 4, KITTI * 3), 1, "it has 3 poses and the truth has 4"),
        (("odometry", TRUTH, "9 0 0 0 0 0 0 1"), 1, "spans 9.000 to 9.000 s, and the truth 0.000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_scored_is_explained(score, words, status, message):
    actual, text, error = score(*words)
    assert (actual, text) == (status, "")
    assert message in error
