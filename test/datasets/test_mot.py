import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_fixtures import reeds

from reeds_ros.datasets.mot import import_mot
from reeds_ros.errors import ReedsError
from reeds_ros.log import open_run

TOPIC = "/camera/image"
INFO = "[Sequence]\nname=MOT17-02\nimDir=img1\nframeRate=25\nseqLength=3\nimWidth=40\nimHeight=24\n"
ROWS = "3,5,1,2,3,4,1,1,1\n1,5,2,2,3,4,1,1,0.5\n1,6,9,2,3,4,0,6,1\n"


def sequence(folder):
    for name in ("img1", "gt"):
        (folder / name).mkdir(parents=True)
    for number in (1, 2, 3):
        cv2.imwrite(str(folder / f"img1/{number:06}.jpg"), np.full((24, 40), number, np.uint8))
    (folder / "seqinfo.ini").write_text(INFO)
    (folder / "gt/gt.txt").write_text(ROWS)
    return folder


@pytest.fixture
def source(tmp_path):
    return sequence(tmp_path / "source")


def truth_of(source, name="run", **options):
    import_mot(source, source.parent / name, **options)
    with open_run(source.parent / name) as run:
        return run.truth().boxes_2d.get(TOPIC), list(run.stamps(TOPIC))


def test_pictures_and_tracks_keep_their_frames(source):
    truth, stamps_ns = truth_of(source)
    assert np.diff(stamps_ns).tolist() == [40_000_000] * 2
    assert truth.stamps_ns.tolist() == stamps_ns
    assert truth.boxes["stamp_ns"].tolist() == [stamps_ns[n] for n in (0, 0, 2)]
    assert truth.boxes["xywh_px"][:, 0].tolist() == [2, 9, 1]
    assert (truth.track_ids.tolist(), truth.boxes["crowd"].tolist()) == ([5, 6, 5], [0, 1, 0])
    assert [truth.class_names[n] for n in truth.boxes["class_id"]][:2] == ["pedestrian", "other"]


def test_a_mot20_sequence_has_its_own_distractors_and_may_be_saved_on_windows(source):
    saved = "\ufeff" + INFO.replace("MOT17", "MOT20").replace("\n", "\r\n\r\n").replace("=", " = ")
    (source / "seqinfo.ini").write_bytes(saved.encode())
    assert truth_of(source)[0].boxes["class_id"].tolist() == [1, 1, 1]


def test_a_test_sequence_has_no_truth_and_a_rate_can_be_given(source):
    (source / "gt/gt.txt").unlink()
    truth, stamps_ns = truth_of(source, rate_hz=2)
    assert (truth, stamps_ns[1] - stamps_ns[0]) == (None, 500_000_000)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("img1/000002.jpg", None, "frame 2 should come next"),
        ("img1/cover.jpg", "", "named by its number"),
        ("img1/000003.jpg", "broken", "000003.jpg"),
        ("seqinfo.ini", None, "give its --rate-hz"),
        ("seqinfo.ini", INFO.replace("=25", "=fast"), "frameRate: 'fast' is not a number"),
        ("seqinfo.ini", INFO.replace("=40", "=41"), "imWidth: it is 41, but 40 was found"),
        ("seqinfo.ini", INFO.replace("=3", "=4"), "seqLength: it is 4, but 3 was found"),
        ("seqinfo.ini", INFO + "oops\n", "line 8"),
        ("gt/gt.txt", ROWS + "4,5,1,1,1,1,1,1,1", "line 4: the sequence has 3 frames"),
        ("gt/gt.txt", ROWS + "2,5,1,1,1,1,1,80,1", "line 4: its class is not one of"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(source, capsys, name, text, message):
    (source / name).unlink() if text is None else (source / name).write_text(text)
    code, _, err = reeds(capsys, "import", "mot", source, source.parent / "run")
    assert (code != 0, message in err) == (True, True), err
    assert list(source.parent.iterdir()) == [source]


@settings(max_examples=30)
@given(st.integers(0, len(INFO)), st.integers(0, 6), st.text("[]=\n %9e\0", max_size=3))
def test_damaged_facts_are_imported_or_refused(tmp_path_factory, at, cut, text):
    source = sequence(tmp_path_factory.mktemp("mot") / "source")
    (source / "seqinfo.ini").write_text(INFO[:at] + text + INFO[at + cut :])
    try:
        assert len(truth_of(source)[1]) == 3
    except ReedsError:
        assert not (source.parent / "run").exists()
