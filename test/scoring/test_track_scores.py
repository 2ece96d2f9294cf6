"""Tracks of boxes: TrackEval's figures, the rules, and MOTChallenge's files as people save them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scoring_fixtures import TOPIC, box_truth, boxes_output, evaluate, frame_step, instance, stamps

from reeds_ros.errors import DataError
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.truth import Truth

TRACKEVAL = {
    **{key: key.lower() for key in ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1")},
    "DetRe": "det_recall",
    "DetPr": "det_precision",
    "AssRe": "ass_recall",
    "AssPr": "ass_precision",
    "IDR": "id_recall",
    "IDP": "id_precision",
    "CLR_TP": "true_positives",
    "CLR_FP": "false_positives",
    "CLR_FN": "missed",
    "IDSW": "id_switches",
    "Frag": "fragmentations",
    "MT": "mostly_tracked",
    "PT": "partly_tracked",
    "ML": "mostly_lost",
}
TRUE = "1,1,10,10,20,20,1\n1,2,50.5,10,20,20,1\n2,1,12,10,20,20,1\n3,1,14,10,20,20,1\n"
OWN = "1,7,10,10,20,20,1\n1,8,52.5,10,20,20,1\n2,7,12,10,20,20,1\n3,9,14,10,20,20,1\n"


def score(folder, true, own, **options):
    (folder / "gt.txt").write_bytes(true.encode())
    (folder / "own.txt").write_bytes(own.encode())
    return score_files("tracking_2d", folder / "gt.txt", folder / "own.txt", options)


@pytest.fixture(params=range(3), ids=["TUD", "TUD by SORT", "PETS by SORT"])
def case(request, data):
    """The two files, TrackEval's case and motmetrics' figures."""
    cases = json.loads((data / "tracking/expected.json").read_text())["cases"]
    assert [each["tool"] for each in cases] == ["trackeval", "motmetrics"] * 3
    first, second = cases[2 * request.param :][:2]
    paths = [data / "tracking" / first["inputs"][key] for key in ("gt", "tracks")]
    return paths, first, second["figures"]


def test_every_figure_of_trackeval_is_reproduced(case):
    paths, first, _ = case
    metrics = score_files("tracking_2d", *paths)["metrics"]
    tally = SCORERS["tracking_2d"].judge_files(*paths, {"mot_classes": "mot17"}).tally
    own = {key: metrics[name] for key, name in TRACKEVAL.items()}
    own |= {key: tally[key][0] for key in ("IDTP", "IDFN", "IDFP")}
    assert tally["HOTA"][0] == pytest.approx(first["figures"].pop("HOTA_per_alpha"), rel=1e-6)
    assert own == pytest.approx(first["figures"], rel=1e-6)
    own |= {"FP": own["CLR_FP"], "FN": own["CLR_FN"]}
    for key, value in first.get("published", {}).items():
        assert key == "by" or round(own[key], 3) == value


def test_motmetrics_agrees_where_its_rules_are_the_same(case):
    """Its MOTP, fragments and mostly tracked objects differ in some cases; TrackEval governs."""
    paths, _, figures = case
    own = score_files("tracking_2d", *paths)["metrics"]
    found, false, missed = own["true_positives"], own["false_positives"], own["missed"]
    shared = {
        **{key: own[key] for key in ("idf1", "mota", "mostly_lost")},
        "idp": own["id_precision"],
        "idr": own["id_recall"],
        "num_switches": own["id_switches"],
        "recall": found / (found + missed),
        "precision": found / (found + false),
        "num_false_positives": false,
        "num_misses": missed,
        "num_unique_objects": own["mostly_tracked"] + own["partly_tracked"] + own["mostly_lost"],
    }
    assert shared == pytest.approx({key: figures[key] for key in shared}, rel=1e-6)


def test_the_parts_that_the_axes_use_add_up_to_trackeval_s_hota(case):
    paths, first, _ = case
    scorer = SCORERS["tracking_2d"]
    judgement = scorer.judge_files(*paths, {"mot_classes": "mot17"})
    is_early = np.arange(judgement.frames_scored) < 30
    early, late = judgement.part(is_early), judgement.part(~is_early)
    both = {key: np.concatenate([early[key], late[key]]) for key in early}
    assert scorer.main(both) == pytest.approx(first["figures"]["HOTA"], rel=1e-9)
    assert scorer.main(early) != scorer.main(late)


def test_rpx_counts_a_switch_of_the_answered_id_and_ignores_identity(tmp_path):
    renamed = score(tmp_path, TRUE, OWN)["metrics"]
    assert [renamed[key] for key in ("mota", "idf1", "rpx_mota", "rpx_idf1")] == [0.75, 0.75, 1, 1]
    jumped = score(tmp_path, TRUE, OWN.replace("3,9", "3,8"))["metrics"]
    assert jumped["rpx_mota"] == 0.75


@pytest.mark.parametrize(
    ("flag_and_class", "rule", "missed", "false"),
    [
        ("1,1", "mot17", 1, 0),
        ("0,1", "mot17", 0, 1),
        ("0,7", "mot17", 0, 0),
        ("0,6", "mot17", 0, 1),
        ("0,6", "mot20", 0, 0),
        ("1,3", "all", 1, 0),
    ],
)
def test_a_distractor_excuses_the_answer_that_matches_it(
    tmp_path, flag_and_class, rule, missed, false
):
    true = f"1,1,10,10,20,20,1,1,1\n1,2,50,10,20,20,{flag_and_class},1\n"
    one = "1,1,10,10,20,20\n"
    assert score(tmp_path, true, one, mot_classes=rule)["metrics"]["missed"] == missed
    both = score(tmp_path, true, f"{one}1,2,50,10,20,20\n", mot_classes=rule)
    assert both["metrics"]["false_positives"] == false


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", " "),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "My tracks\nframe,id,bb_left,bb_top,bb_width,bb_height,conf\n" + text,
        lambda text: text.replace(",20,", ",2.0e+01,"),
        lambda text: "\n".join(reversed(text.splitlines())),
        lambda text: (
            "id,frame,x,y,w,h,conf\n"
            + "\n".join(f"{row[2]},{row[0]}{row[3:]}" for row in text.splitlines())
        ),
    ],
)
def test_files_as_people_save_them_give_the_same_figures(tmp_path, saved):
    assert score(tmp_path, saved(TRUE), saved(OWN)) == score(tmp_path, TRUE, OWN)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("4,-1,1,1,1,1,1", "line 5: its id is -1"),
        ("3,9,1,1,1,1,1", "line 5: its id is in this frame already"),
        ("4,9,1,1,-1,1,1", "line 5: its box has a negative size"),
        ("4,9,1,nan,1,1,1", "line 5, value 4: 'nan' is not a finite number"),
        ("4,9,1,1", "line 5: it has 4 values, but line 1 has 7"),
        ("4.5,9,1,1,1,1,1", "line 5: its frame is not a whole number"),
        ("0,9,1,1,1,1,1", "line 5: its frame is 0, but the truth's count from 1"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=f"own.txt.*{message}"):
        score(tmp_path, TRUE, OWN + row)


def test_a_first_row_with_a_word_in_it_is_not_passed_over_as_a_title(tmp_path):
    with pytest.raises(DataError, match="line 1, value 5: 'about 9'"):
        score(tmp_path, TRUE, "4,9,1,1,about 9,1,1\n" + OWN)


def test_an_empty_file_is_silence(tmp_path):
    metrics = score(tmp_path, TRUE, "")["metrics"]
    assert (metrics["hota"], metrics["missed"], metrics["motp"]) == (0, 4, None)


@given(
    st.integers(0, len(TRUE)),
    st.integers(0, 9),
    st.text('0189,;. \n-e#x"\0', max_size=4),
    st.booleans(),
)
def test_a_damaged_file_is_scored_or_refused(tmp_path_factory, at, cut, text, is_truth):
    damaged = TRUE[:at] + text + TRUE[at + cut :]
    files = (damaged, OWN) if is_truth else (TRUE, damaged)
    try:
        hota = score(tmp_path_factory.getbasetemp(), *files)["metrics"]["hota"]
    except DataError as error:
        assert ("gt.txt" if is_truth else "own.txt") in str(error)  # noqa: PT017 - either is right
    else:
        assert hota is None or 0 <= hota <= 1


def tracked(frames):
    """Each frame is a list of (class, track, box)."""
    truth = box_truth({n: [(c, box) for c, _, box in each] for n, each in enumerate(frames)})
    ids = np.array([track for each in frames for _, track, _ in each])
    return Truth(boxes_2d={TOPIC: replace(truth.boxes_2d[TOPIC], track_ids=ids)})


def steps(frames):
    return [
        frame_step(at, boxes_output(at, [(c, box) for c, _, box in f], ids=[n for _, n, _ in f]))
        for at, f in zip(stamps(len(frames)), frames, strict=True)
    ]


BOAT, BUOY = (40, 50, 20, 10), (100, 50, 20, 10)
TRACKER = instance("tracker", "tracking_2d")


def test_classes_count_only_where_the_truth_has_several(tmp_path):
    play = TRACKER, steps([[("boat", "a", BOAT), ("boat", "b", BUOY)]])
    (one,) = evaluate(tmp_path / "one", tracked([[(2, 1, BOAT), (2, 2, BUOY)]]), play)
    (two,) = evaluate(tmp_path / "two", tracked([[(1, 1, BOAT), (2, 2, BUOY)]]), play)
    assert (one["metrics"]["mota"], two["metrics"]["mota"]) == (1, 0)


def test_a_box_that_the_crop_mostly_cuts_counts_neither_way(tmp_path):
    truth = tracked([[(1, 1, BOAT), (1, 2, (100, 19, 20, 20))]])
    seen, sliver = ("", "a", (40, 20, 20, 10)), ("", "b", (100, 1, 18, 4))
    plays = [
        (instance(name, "tracking_2d", "160x60@native"), steps([boxes]))
        for name, boxes in (("without", [seen]), ("with", [seen, sliver]))
    ]
    assert [row["metrics"]["hota"] for row in evaluate(tmp_path, truth, *plays)] == [1, 1]


@pytest.mark.parametrize(("ids", "reason"), [(("a", ""), "has no id"), ("aa", "repeats the id")])
def test_a_box_needs_an_id_of_its_own(tmp_path, ids, reason):
    play = TRACKER, steps([[("boat", name, BOAT) for name in ids]])
    (row,) = evaluate(tmp_path, tracked([[(1, 1, BOAT)]]), play)
    assert (row["status"], reason in row["reason"]) == ("invalid_output", True)


def test_boxes_without_tracks_are_not_scored(tmp_path):
    (row,) = evaluate(tmp_path, box_truth({0: [(1, BOAT)]}), (TRACKER, steps([[]])))
    assert row["unscored"]["hota"] == f"the run has no true tracks for {TOPIC}"
