"""`reeds import rpx`, held against the `rpx-benchmark` package's own loader."""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
from rpx_benchmark.loader import RPXDataset
from rpx_benchmark.video_loader import VideoDepthDataset
from scipy.spatial.transform import Rotation

from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind

TOPIC = "/camera/image"
COMMIT = "5" * 40


@pytest.fixture
def scenes(data):
    return data / "rgbd_7scenes"


def sample(number, **fields):
    return {"id": f"s{number}", "rgb": f"frame-{number:06}.color.jpg", **fields}


def depth_sample(number, **fields):
    return sample(number, depth=f"frame-{number:06}.depth.png", **fields)


def write(tmp_path, root, task, samples, **fields):
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps({"task": task, "root": str(root), "samples": samples, **fields}))
    return path


def both(tmp_path, root, task, samples, **fields):
    """The truth that we import, and the samples that RPX loads."""
    path = write(tmp_path, root, task, samples, **fields)
    assert main(["import", "rpx", str(path), str(tmp_path / "run")]) == 0
    return open_run(tmp_path / "run"), [batch[0] for batch in RPXDataset.from_manifest(path)]


def saved(tmp_path, name, value):
    (tmp_path / name).write_text(json.dumps(value))
    return str(tmp_path / name)


def corners(xywh):
    xywh = np.reshape(xywh, (-1, 4))
    return np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]


def assert_same_depth(ours_m, theirs_m):
    """RPX takes the Kinect's 65535 for a depth."""
    known = (theirs_m > 0) & (theirs_m < 65.5)
    assert np.array_equal(np.isfinite(ours_m), known)
    np.testing.assert_allclose(ours_m[known], theirs_m[known], rtol=1e-6)


def test_depth_and_its_labels_are_those_of_rpx(scenes, tmp_path):
    levels = ["easy", "easy", "hard", "medium"]
    samples = [
        depth_sample(n, scene="kitchen", phase=1, difficulty=d) for n, d in enumerate(levels)
    ]
    run, theirs = both(tmp_path, scenes, "monocular_depth", samples, split="test")
    truth = run.truth()
    for number, ((frame, pixels), own) in enumerate(zip(run.frames("camera"), theirs, strict=True)):
        assert np.abs(pixels.astype(int) - own.rgb).mean() < 0.5  # two JPEG decoders
        assert_same_depth(truth.map(MapKind.DEPTH, TOPIC).load(number), own.ground_truth.depth_map)
        (span,) = (each for each in truth.spans if each.start_ns <= frame.stamp_ns < each.end_ns)
        said = (own.metadata["scene_id"], own.phase.value, own.difficulty.value, "test")
        assert (span.scene, span.phase, span.difficulty, span.split) == said


def test_each_scene_and_phase_is_a_run_and_names_stay_inside(scenes, tmp_path):
    places = [("../a", 0), ("../a", "Clean"), ("a", "clutter"), ("../a ", 0.0)]
    samples = [depth_sample(0, scene=scene, phase=phase) for scene, phase in places]
    path = write(tmp_path, scenes, "monocular_depth", samples)
    assert main(["import", "rpx", str(path), str(tmp_path / "runs")]) == 0
    runs = [open_run(each) for each in sorted((tmp_path / "runs").iterdir())]
    found = [(r.truth().spans[0].scene, r.truth().spans[0].phase, r.stream("camera")) for r in runs]
    assert {(scene, phase, stream.messages) for scene, phase, stream in found} == {
        ("../a", "clutter", 2),
        ("../a", "clean", 1),
        ("a", "clutter", 1),
    }
    assert len({run.id for run in runs}) == 3


def test_a_clip_of_video_depth_is_that_of_rpx(scenes, tmp_path):
    frames = [depth_sample(number) for number in (4, 5, 6)]
    clip = {"id": "c", "scene_id": "kitchen", "phase": 2}
    clip |= {"frame_filenames": [f["rgb"] for f in frames]}
    clip |= {"depth_filenames": [f["depth"] for f in frames]}
    path = write(tmp_path, scenes, "video_depth", [clip])
    assert main(["import", "rpx", str(path), str(tmp_path / "run")]) == 0
    ((theirs,),) = VideoDepthDataset.from_manifest(path)
    maps = open_run(tmp_path / "run").truth().map(MapKind.DEPTH, TOPIC)
    assert np.diff(maps.stamps_ns) == pytest.approx([1e9 / 30] * 2)
    for number, depth_m in enumerate(theirs.ground_truth.depth_map_seq):
        assert_same_depth(maps.load(number), depth_m)


def test_relative_poses_are_those_of_rpx_even_backward_in_time(scenes, tmp_path):
    for number in (0, 9, 20):
        pose = np.loadtxt(scenes / f"frame-{number:06}.pose.txt")
        position, orientation = pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()
        np.save(tmp_path / f"{number}.npy", np.r_[position, orientation])
        np.savez(tmp_path / f"{number}.npz", position=position, orientation=orientation)
    samples = [
        sample(
            a, rgb_b=sample(b)["rgb"], pose_a=f"{tmp_path}/{a}.npy", pose_b=f"{tmp_path}/{b}.npz"
        )
        for a, b in ((0, 9), (9, 20), (20, 0))
    ]
    run, theirs = both(tmp_path, scenes, "relative_camera_pose", samples)
    pictures = {frame.stamp_ns: pixels for frame, pixels in run.frames("camera")}
    for question, own in zip(run.truth().questions, theirs, strict=True):
        expected = np.c_[own.ground_truth.rotation, own.ground_truth.translation]
        np.testing.assert_allclose(question.first_from_second, expected, atol=1e-9)
        assert question.frames_ns[0] < question.frames_ns[1]
        for stamp_ns, picture in zip(
            question.frames_ns, (own.rgb, own.metadata["rgb_b"]), strict=True
        ):
            assert np.abs(pictures[stamp_ns].astype(int) - picture).mean() < 0.5


def test_points_are_those_of_rpx(scenes, tmp_path):
    np.save(tmp_path / "xy.npy", [[20.0, 30], [100, 200.5]])
    points = sample(0, coordinates=str(tmp_path / "xy.npy"), depths=[1.5, 2.25])
    run, (theirs,) = both(tmp_path, scenes, "sparse_depth", [points])
    (question,) = run.truth().questions
    assert np.array_equal(question.pixels_px, theirs.ground_truth.coordinates)
    assert np.array_equal(question.depths_m, theirs.ground_truth.depths)

    (tmp_path / "b").mkdir()
    second = saved(tmp_path, "second.json", [[5, 6], [7, 8]])
    pair = sample(0, rgb_b=sample(1)["rgb"], points0=[[1, 2], [3, 4]], points1=second)
    run, (own,) = both(tmp_path / "b", scenes, "keypoint_matching", [pair | {"visibility": [0, 1]}])
    true = own.ground_truth
    expected = np.c_[true.points0, true.points1][true.visibility]
    assert np.array_equal(run.truth().questions[0].matches_px, expected)


@pytest.mark.parametrize("task", ["object_detection", "open_vocab_detection", "visual_grounding"])
def test_boxes_are_those_of_rpx(scenes, tmp_path, task):
    items = [{"bbox": [10, 20, 110.5, 90], "label": "pot"}, {"bbox": [0, 0, 5, 5], "label": "cup"}]
    samples = [sample(n, boxes=saved(tmp_path, f"{n}.json", items[n:]), text="it") for n in (0, 1)]
    run, theirs = both(tmp_path, scenes, task, samples)
    truth, expected = run.truth(), np.concatenate([own.ground_truth.boxes for own in theirs])
    if task != "object_detection":
        asked = [box for question in truth.questions for box in question.boxes_px]
        assert np.array_equal(corners(asked), expected)
    if task != "visual_grounding":
        boxes = truth.boxes_2d[TOPIC]
        assert np.array_equal(corners(boxes.boxes["xywh_px"]), expected)
        labels = [label for own in theirs for label in own.ground_truth.labels]
        assert [boxes.class_names[each] for each in boxes.boxes["class_id"]] == labels
    if task == "open_vocab_detection":
        assert {question.labels for question in truth.questions} == {("cup", "pot")}


def test_masks_and_their_tracks_are_those_of_rpx(data, scenes, tmp_path):
    mask = data / "rgbd_masks_arc2017" / "instances.png"
    run, (theirs,) = both(tmp_path, scenes, "object_tracking", [sample(0, mask=str(mask))])
    boxes = run.truth().boxes_2d[TOPIC]
    expected = np.concatenate([track.boxes for track in theirs.ground_truth.tracks])
    assert np.array_equal(corners(boxes.boxes["xywh_px"]), expected)
    assert len(set(boxes.track_ids)) == 8
    stored = run.truth().map(MapKind.INSTANCES, TOPIC).load(0)
    assert np.array_equal(stored, cv2.imread(str(mask), cv2.IMREAD_UNCHANGED))


def test_a_file_of_tracks_has_a_box_for_each_sample_that_names_it(scenes, tmp_path, caplog):
    moving = [[n, 0, n + 10, 10] for n in range(3)]
    tracks = [{"track_id": "a", "boxes": moving}, {"track_id": 7, "boxes": [[50, 50, 60, 70]]}]
    samples = [sample(n, tracks=saved(tmp_path, "tracks.json", tracks)) for n in (0, 1)]
    boxes = both(tmp_path, scenes, "object_tracking", samples)[0].truth().boxes_2d[TOPIC]
    assert boxes.boxes["xywh_px"][:, 0].tolist() == [0, 50, 1]
    assert boxes.track_ids.tolist() == [0, 1, 0]
    assert "1 boxes are left out" in caplog.text


@pytest.mark.parametrize(
    ("task", "fields", "words"),
    [
        ("monocular_dept", {}, "task: RPX has no task 'monocular_dept'; did you mean"),
        ("monocular_depth", {}, "samples[0]: the task monocular_depth needs depth"),
        ("monocular_depth", {"depth": "none.png"}, "none.png: No such file"),
        ("monocular_depth", {"difficulty": "tough"}, "samples[0].difficulty: it should be"),
        ("sparse_depth", {"coordinates": [[1, 2]], "depths": [1, 2]}, "1 coordinates, 2 depths"),
        ("sparse_depth", {"coordinates": [[1]], "depths": [1]}, "lists of 2 finite numbers"),
        ("visual_grounding", {"text": "a", "boxes": [[9, 9, 3, 3]]}, "box 0: it should be x1, y1"),
    ],
)
def test_a_fault_is_named_and_leaves_nothing(scenes, tmp_path, capsys, task, fields, words):
    path = write(tmp_path, scenes, task, [sample(0, **fields)])
    assert main(["import", "rpx", str(path), str(tmp_path / "run")]) == 1
    assert words in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture
def published(scenes, tmp_path):
    """A data set laid out as RPX's is: shards, and manifests that name their members."""
    capture = tmp_path / "published/scenes/scene1/0"
    capture.mkdir(parents=True)
    samples = [{"id": f"s{n}", "scene_id": "scene1", "phase": 0} for n in range(2)]
    for key, ending in (("rgb", "color.jpg"), ("depth", "depth.png")):
        with tarfile.open(capture / f"{key}.tar", "w") as shard:
            for number, each in enumerate(samples):
                member = f"{key}/{number:05}{ending[-4:]}"
                shard.add(scenes / f"frame-{number:06}.{ending}", member)
                each[key] = f"extracted/scenes/scene1/0/{member}"
    (tmp_path / "published/manifests").mkdir()
    manifest = {"task": "monocular_depth", "root": None, "samples": samples}
    (tmp_path / "published/manifests/easy.json").write_text(json.dumps(manifest))
    return tmp_path / "published"


def test_rpxs_own_questions_find_their_pictures(data, published, tmp_path):
    row = json.loads((data / "rpx_protocol/vqa_t5.jsonl").read_text().splitlines()[0])
    row["image"] |= {"shard": "scenes/scene1/0/rgb.tar", "member": "rgb/00001.jpg"}
    (published / "q.jsonl").write_text(json.dumps(row))
    assert main(["import", "rpx", str(published / "q.jsonl"), str(tmp_path / "run")]) == 0
    (question,) = open_run(tmp_path / "run").truth().questions
    assert (question.task, question.id, question.text) == ("vqa", row["sample_id"], row["question"])
    assert (corners(question.boxes_px)[0] - [0, 0, 1, 1]).tolist() == row["answer_bbox"]


@pytest.fixture
def hub(published, tmp_path):
    """Runs `reeds import rpx` against a mock of Hugging Face that has one commit."""
    prefix = f"/datasets/lab/set/resolve/{COMMIT}/"

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = published / self.path.removeprefix(prefix)
            found = self.path.startswith(prefix) and path.is_file()
            content = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def run(*words):
        kept = {k: v for k, v in os.environ.items() if k[:3] != "HF_" and "proxy" not in k.lower()}
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": tmp_path / "hf"}
        command = [sys.executable, "-m", "reeds_ros.cli", "import", "rpx", "lab/set", *words]
        return subprocess.run(command, env=kept | own, capture_output=True, text=True, check=False)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield run
        server.shutdown()


def test_hugging_face_gives_the_run_that_the_folder_gives(hub, published, tmp_path):
    manifest = ["--manifest", "manifests/easy.json"]
    done = hub(tmp_path / "far", "--revision", COMMIT, *manifest)
    assert done.returncode == 0, done.stderr
    assert main(["import", "rpx", str(published), str(tmp_path / "near"), *manifest]) == 0
    far, near = open_run(tmp_path / "far"), open_run(tmp_path / "near")
    assert (far.id, far.revision, far.truth_hash) == (near.id, near.revision, near.truth_hash)
    assert far.stream("camera").messages == 2

    (published / "manifests/easy.json").unlink()
    absent = hub(tmp_path / "none", "--revision", COMMIT, "--manifest", "manifests/hard.json")
    assert absent.returncode == 1
    assert "lab/set@55555555/manifests/hard.json: it cannot be downloaded" in absent.stderr


def test_a_revision_that_can_move_is_refused(tmp_path, capsys):
    words = ["lab/set", str(tmp_path / "run"), "--revision", "main", "--manifest", "m.json"]
    assert main(["import", "rpx", *words]) == 2
    assert "a branch or a tag can move" in capsys.readouterr().err
