"""Editing, reviewing and publishing labels through the HTTP API, on both databases."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filled_service import work_off
from label_service import RUN, at, fine, label_service, review
from labelled import CAMERA, START_S, key, labels_of, track

from reeds_ros.annotation.store import add_labels, label_versions, read_labels
from reeds_ros.log import open_run

LABELS = f"{RUN}/labels"
VESSEL = 19


@pytest.fixture
def service(tmp_path, busy_channel, database_url):
    with label_service(tmp_path, busy_channel, database_url) as it:
        yield it


def moved(client, at_s, east_m, version=None, number=VESSEL):
    version = version or fine(client.get(f"{LABELS}/tracks/{number}"))["version"]
    keys = [{"time_ms": at(at_s), "centre_m": [east_m, 0, 0], "angles_rad": [0, 0, 0]}]
    return client.patch(f"{LABELS}/tracks/{number}", json={"version": version, "put_keys": keys})


def reviewed(client):
    return sorted(int(each) - START_S for each in fine(client.get(LABELS))["reviews"])


def test_of_two_at_once_one_is_told_and_nothing_is_overwritten(service):
    version = fine(service.ada.get(f"{LABELS}/tracks/{VESSEL}"))["version"]
    clients = [service.ada, service.bo] * 4
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: moved(clients[n], 2, n, version), range(8)))
    assert sorted(each.status_code for each in answers) == [200] + [409] * 7
    winner = [each.status_code for each in answers].index(200)
    name = ("ada", "bo")[winner % 2]
    assert f"{name} has changed object {VESSEL}" in answers[winner - 1].text
    keys = fine(service.ada.get(f"{LABELS}/tracks/{VESSEL}"))["keys"]
    assert (keys[1]["centre_m"][0], keys[1]["author"]) == (winner, name)

    # Nor does an undo take back what another has built on, or a review pass what it did not see.
    first, second = clients[winner], clients[winner - 1]
    change = fine(first.get(LABELS))["change"]
    fine(moved(second, 3, 50))
    assert "cannot undo" in first.post(f"{LABELS}/history/undo").text
    assert "nothing to undo" in first.post(f"{LABELS}/history/undo").text
    assert review(first, 3, 3, change=change).status_code == 409
    assert len(fine(first.get(f"{LABELS}/tracks/{VESSEL}"))["keys"]) == 4


def test_a_change_takes_the_review_from_its_frames_and_an_undo_gives_it_back(service):
    ada, bo = service.ada, service.bo
    fine(moved(ada, 2, 10))
    fine(review(bo, 0, 4))
    before = fine(ada.get(f"{LABELS}/tracks/{VESSEL}"))
    fine(moved(ada, 4, 20))
    assert reviewed(ada) == [0, 1, 2]
    fine(moved(bo, 3, 30, number=29))
    fine(ada.post(f"{LABELS}/history/undo"))
    assert reviewed(ada) == [0, 4]
    fine(bo.post(f"{LABELS}/history/undo"))
    assert reviewed(ada) == [0, 1, 2, 3, 4]
    assert fine(ada.get(f"{LABELS}/tracks/{VESSEL}")) == before

    body = {"version": before["version"], "time_ms": at(3)}
    (_, version), (other, own) = fine(ada.post(f"{LABELS}/tracks/{VESSEL}/split", json=body))[
        "versions"
    ].items()
    assert reviewed(ada) == [0, 1, 2]
    body = {"version": version, "other": other, "other_version": own}
    fine(ada.post(f"{LABELS}/tracks/{VESSEL}/join", json=body))
    assert ada.get(f"{LABELS}/tracks/{other}").status_code == 404
    for way in ("undo", "undo", "redo", "undo"):
        fine(ada.post(f"{LABELS}/history/{way}"))
    assert fine(ada.get(f"{LABELS}/tracks/{VESSEL}")) == before


def test_what_is_published_is_whole_in_the_run_and_never_changes(service):
    ada, path = service.ada, service.run.path
    assert "no frame has been reviewed" in ada.post(f"{LABELS}/publications").text
    keys = [{"time_ms": at(1), "centre_m": [0, 0, 0], "angles_rad": [0, 0, 0]}]
    made = fine(ada.post(f"{LABELS}/tracks", json={"size_m": [5, 2, 2], "put_keys": keys}))
    assert "has no class, at 1 s" in review(ada, 0, 4).text
    fine(ada.post(f"{LABELS}/deletions", json={"versions": made["versions"]}))
    fine(review(service.bo, 1, 3))
    fine(ada.post(f"{LABELS}/publications"))
    assert ada.post(f"{LABELS}/publications").status_code == 409
    fine(moved(ada, 2, 0))  # too late for this one, and not lost
    assert work_off(service.home, service.database) == ["publish"]
    status = fine(ada.get(f"{LABELS}/status"))
    assert (status["jobs"][0]["truth"], status["is_saved_in_run"]) == ("0002", False)
    assert len(fine(ada.get(f"{LABELS}/tracks/{VESSEL}"))["keys"]) == 3
    with open_run(path) as run:
        truth = run.truth()
        stored = read_labels(label_versions(path, published=True)[-1], truth.poses)
    assert (stored.published_by, set(stored.reviews.values())) == ("ada", {"bo"})
    assert {len(each.keys) for each in stored.tracks} == {2}
    for boxes in (truth.boxes_3d, truth.boxes_2d[CAMERA]):
        assert (boxes.stamps_ns // 10**9 - START_S).tolist() == [1, 2, 3]
        assert boxes.labelled_by == "1 person; reviewed by 1 person"
    assert np.array_equal(
        truth.poses.trajectory.world_from_body, service.run.truth().poses.trajectory.world_from_body
    )


def test_a_newer_version_in_the_run_comes_in_beside_people_s_work(service):
    ada, run = service.ada, service.run
    program = {"source": "program", "author": "reeds annotate"}
    far = [track(n, key(0, (900 * n, 0, 0), **program), **program) for n in (1, 2)]
    add_labels(run.path, labels_of(run, far[:1]))
    assert [each["id"] for each in fine(ada.get(LABELS))["tracks"]] == [1]
    fine(moved(ada, 1, 905, number=1))
    add_labels(run.path, labels_of(run, far))
    assert [each["id"] for each in fine(ada.get(LABELS))["tracks"]] == [1, 2]
    assert len(fine(ada.get(f"{LABELS}/tracks/1"))["keys"]) == 2


def test_a_malformed_file_or_edit_is_refused_with_its_place_and_changes_nothing(service):
    admin = service.admin
    fine(review(service.bo, 0, 1))
    good, before = admin.get(f"{LABELS}/file").text, fine(admin.get(LABELS))
    broken = json.loads(good)
    last = list(broken["openlabel"]["frames"].values())[-1]["objects"]
    number, own = list(last.items())[-1]
    own["object_data"]["cuboid"][0]["val"][-1] = "tall"
    for content, words in (
        (json.dumps(broken), ("mine.json", f"objects.{number}.object_data.cuboid[0].val")),
        (good[:500], ("mine.json, line 1, column", "not JSON")),
        (b"\xff\xfe{\x00", ("mine.json", "UTF-8")),
    ):
        refused = admin.put(f"{LABELS}/file?name=mine.json", content=content)
        assert refused.status_code == 400
        assert all(each in refused.json()["detail"] for each in words), refused.text
    version = fine(admin.get(f"{LABELS}/tracks/{VESSEL}"))["version"]
    for edit, words in (
        ({"class_name": "tugboat"}, "did you mean 'tug_boat'"),
        ({"size_m": [1, 0, 1]}, "size_m.1"),
        ({"size_m": None}, "size_m"),
        ({"drop_keys": [at(0), at(4)]}, "needs a key frame"),
        ({"put_keys": [{"time_ms": 5, "centre_m": [0] * 3, "angles_rad": [0] * 3}]}, "outside"),
        ({"put_masks": [{"camera": "/x", "time_ms": at(0), "polygons_px": [[[0, 0]]]}]}, "camera"),
        ({"author": "bo"}, "author"),
    ):
        refused = admin.patch(f"{LABELS}/tracks/{VESSEL}", json={"version": version} | edit)
        assert (refused.status_code in (400, 422), words in refused.text) == (True, True), edit
    assert fine(admin.get(LABELS)) == before

    # On request a good one restores what it holds, as one step, but brings no review with it.
    fine(moved(admin, 1, 0))
    fine(review(admin, 0, 4, reviewed=False))
    kept = fine(admin.put(f"{LABELS}/file", content=good))
    assert (kept["versions"], kept["notes"][-1].endswith(f"export: {VESSEL}")) == ({}, True)
    restored = fine(admin.put(f"{LABELS}/file?overwrite=true", content=good))
    assert list(restored["versions"]) == [str(VESSEL)]
    assert (fine(admin.get(LABELS))["tracks"], reviewed(admin)) == (before["tracks"], [])


def test_a_review_does_not_outlast_what_would_move_the_blur(service):
    ada, bo = service.ada, service.bo
    for second in range(5):
        fine(moved(ada, second, 10 * second))
    fine(review(bo, 0, 4))
    fine(moved(ada, 1.5, 900))
    assert reviewed(ada) == [0, 3, 4]

    # Nor is one given to a frame that has just lost a box.
    seen = fine(ada.get(LABELS))["change"]
    version = fine(bo.get(f"{LABELS}/tracks/{VESSEL}"))["version"]
    edit = {"version": version, "drop_keys": [at(2), at(3), at(4)]}
    fine(bo.patch(f"{LABELS}/tracks/{VESSEL}", json=edit))
    assert "bo has changed object" in review(ada, 4, 4, change=seen).text


def test_people_s_work_in_a_newer_version_comes_into_a_draft_that_has_its_own(service):
    ada, run = service.ada, service.run
    fine(review(ada, 0, 0))
    base = read_labels(label_versions(run.path)[-1], run.truth().poses)
    extra = track(999, key(3, (900, 0, 0)), key(4, (910, 0, 0)), class_name="truck")
    add_labels(run.path, labels_of(run, [*base.tracks, extra], reviewed=(3, 4)))
    assert reviewed(ada) == [0, 3, 4]
    assert fine(ada.get(f"{LABELS}/tracks/999"))["class_name"] == "truck"
