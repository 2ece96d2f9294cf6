"""`reeds annotate`, from a run's first labels to its truth."""

import json
import shutil

import pytest
from labelled import CAMERA, START_S, key, labels_of, track, true_tracks
from pycocotools.coco import COCO

from reeds_ros.annotation.boxes import seconds_of
from reeds_ros.annotation.classes import class_of_ship, read_classes
from reeds_ros.annotation.exchange.label_file import Imported
from reeds_ros.annotation.importing import with_imported
from reeds_ros.annotation.merging import with_proposed
from reeds_ros.annotation.store import add_labels, label_versions, read_labels
from reeds_ros.cli.dispatch import main
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.replay.plan import Casting, Plan

PROGRAM = {"source": "program", "author": "reeds annotate"}
SPAN = range(START_S, START_S + 5)


@pytest.fixture
def run(tmp_path, busy_channel):
    return open_run(shutil.copytree(busy_channel, tmp_path / "run"))


def reeds(*words):
    return main(list(map(str, words)))


def newest(run):
    return read_labels(label_versions(run.path)[-1], run.truth().poses)


def test_labels_are_made_exported_imported_and_checked_with_the_run(run, tmp_path, capsys):
    assert reeds("annotate", run.path, "--publish") == 2
    assert reeds("annotate", run.path, "--json") == 0
    facts, made = json.loads(capsys.readouterr().out), newest(run)
    assert (facts["objects"]["leisure_motor_boat"] > 5, facts["reviewed_frames"]) == (True, 0)
    assert {each.source for it in made.tracks for each in (it, *it.keys)} == {"program"}
    assert reeds("annotate", run.path, "--publish") == 2
    assert "no frame has been reviewed" in capsys.readouterr().err
    file = tmp_path / "labels.json"
    assert reeds("annotate", run.path, "--export", file) == 0
    assert reeds("annotate", run.path, "--export", file) == 2
    assert reeds("annotate", run.path, "--import", file) == 0
    assert newest(run) == made

    file.write_text(file.read_text()[:-9])
    assert reeds("annotate", run.path, "--import", file) == 1
    assert "labels.json, line 1, column" in capsys.readouterr().err
    assert [each.name for each in (run.path / "labels").iterdir()].count("0003") == 0
    assert reeds("offload", run.path, tmp_path / "copy") == 0
    (tmp_path / "copy/labels/0001/labels.json").write_text("{}")
    assert reeds("verify", tmp_path / "copy") == 1


def test_reviewed_frames_alone_give_boxes_and_questions(run, tmp_path):
    add_labels(run.path, labels_of(run, true_tracks(run), reviewed=(1, 3)))
    assert reeds("annotate", run.path, "--publish") == 0
    with open_run(run.path) as new:
        casting = Casting(Plan(str(new.path), [], [], {}, 0.0, None, 1.0, isolate=True), new)
        for task in ("grounding", "vqa"):
            questions = casting.questions.of(task, CAMERA)
            assert {each.stamp_ns // 10**9 - START_S for each in questions} <= {1, 3}
            assert "boat" in questions[0].text
        boxes = new.truth().boxes_2d[CAMERA].boxes
    assert reeds("annotate", run.path, "--export", tmp_path / "c.json", "--format", "coco") == 0
    coco = COCO(tmp_path / "c.json")
    assert [each["reviewed_by"] for each in coco.imgs.values()] == [None, "bo", None, "bo", None]
    exported = [each["bbox"] for each in coco.loadAnns(coco.getAnnIds(imgIds=[2, 4]))]
    assert exported == boxes["xywh_px"].round(2).tolist()


def test_labels_of_another_world_and_runs_with_no_poses_are_refused(run, capsys):
    add_labels(run.path, labels_of(run, []).model_copy(update={"origin": (1.0, 2.0, 3.0)}))
    assert reeds("annotate", run.path) == 1
    assert "--origin 1.0 2.0 3.0" in capsys.readouterr().err
    shutil.rmtree(run.path / "truth")
    assert reeds("annotate", run.path) == 2
    assert "run reeds truth" in capsys.readouterr().err


def test_new_proposals_leave_people_s_work_and_reviewed_frames_as_they_are(run):
    def made(number, east_m, seconds=(0, 4), **more):
        return track(number, *(key(s, (east_m, 0, 0), **more) for s in seconds), **more)

    earlier = [made(1, 0), made(2, 100, (0, 1), **PROGRAM), made(3, 200, **PROGRAM)]
    proposed = [made(1, 300, **PROGRAM), made(2, 1, **PROGRAM), made(3, 201, **PROGRAM)]
    merged = with_proposed(labels_of(run, earlier, reviewed=(2,)), proposed, SPAN)
    assert merged.tracks[:2] == (earlier[0], earlier[2])
    ((number, seconds),) = [(each.id, seconds_of(each, SPAN)) for each in merged.tracks[2:]]
    assert (number, [each - START_S for each in seconds]) == (2, [0, 1, 3, 4])


def test_a_file_s_marks_of_review_do_not_cover_what_was_changed_in_it(run):
    keys = [key(s, (s, 0, 0)) for s in range(3)]
    labels = labels_of(run, [track(1, *keys, reviewed_by="bo")], reviewed=range(3))
    changed = track(1, *keys[:2], key(2, (9, 0, 0)), reviewed_by="bo")
    merged, _ = with_imported(labels, Imported([changed], labels.reviews), "cy")
    assert (sorted(merged.reviews), merged.tracks[0].reviewed_by) == ([START_S, START_S + 1], None)
    whole = Imported(labels.tracks, labels.reviews)
    assert with_imported(labels_of(run, []), whole, "cy")[0] == labels


def test_an_old_export_brings_its_edits_and_leaves_newer_work(run, tmp_path, capsys):
    def made(number, north_m, **more):
        return track(number, key(1, (100 * number, north_m, 0), **more), **more)

    # Of each, whether it is then edited in the file, and what it becomes in the run.
    later = [(True, made(1, 0)), (False, made(2, 7)), (True, made(3, 7))]
    later += [(False, made(4, 7, **PROGRAM)), (True, made(5, 7, **PROGRAM))]
    first = [*(made(n, 0) for n in (1, 2, 3)), *(made(n, 0, **PROGRAM) for n in (4, 5))]
    add_labels(run.path, labels_of(run, first, reviewed=[1]))
    file = tmp_path / "old.json"
    assert reeds("annotate", run.path, "--export", file) == 0
    add_labels(run.path, labels_of(run, [each for _, each in later]))
    document = json.loads(file.read_text())
    for number in (each.id for is_edited, each in later if is_edited):
        shapes = document["openlabel"]["frames"]["1"]["objects"][str(number)]["object_data"]
        shapes["cuboid"][0]["val"][1] = 3
    file.write_text(json.dumps(document))

    assert reeds("annotate", run.path, "--import", file) == 0
    assert "changed after the export: 2, 3, 4\n" in capsys.readouterr().out
    assert [each.keys[0].centre_m[1] for each in newest(run).tracks] == [3, 7, 7, 7, 3]
    assert not newest(run).reviews
    assert reeds("annotate", run.path, "--import", file, "--overwrite") == 0
    assert "replaces the work of ada on 2, ada on 3\n" in capsys.readouterr().out
    assert [each.keys[0].centre_m[1] for each in newest(run).tracks] == [3, 0, 3, 0, 3]
    assert reeds("annotate", run.path, "--overwrite") == 2


def test_a_file_adds_classes_and_ais_types_choose_among_them(tmp_path):
    (file := tmp_path / "classes.yaml").write_text(
        "classes:\n  Fishing boat: {ais_types: [30]}\n  seal:\n  pilot: {ais_types: [37]}\n"
    )
    classes = read_classes(file)
    assert (len(classes), list(classes)[17:]) == (20, ["fishing_boat", "seal", "pilot"])
    ships = [(30, 9), (37, 9), (60, float("nan")), (60, 70), (69, 200), (84, 90), (0, 9)]
    assert [class_of_ship(classes, *each) for each in ships] == [
        *("fishing_boat", "pilot", "commuting_ferry", "road_ferry"),
        *("large_passenger_ferry", "tanker", None),
    ]
    file.write_text("classes:\n  seal:\n    blurr: false\n")
    with pytest.raises(DataError, match=r"line 3.*did you mean 'blur'"):
        read_classes(file)
