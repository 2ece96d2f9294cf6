import hashlib
import tracemalloc

import numpy as np
import pytest
import small_runs
from exports import export, header_ns, read_bag
from log_fixtures import TOPIC, contents, flip, reeds, stamp_ns, write_run
from rosbags.highlevel import AnyReader
from small_runs import Evaluation, camera_run, stereo_run

from reeds_ros.codec import FrameFormat
from reeds_ros.log import open_run
from reeds_ros.simulation import simulate


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("export") / "run")


@pytest.mark.parametrize(
    ("codec", "layout", "encoding"), [("bitplane", "rggb", "rgb16"), ("hevc", "mono", "mono16")]
)
def test_frames_and_pixels_are_those_that_an_algorithm_is_lent(
    tmp_path, capsys, codec, layout, encoding
):
    source, preset = camera_run(tmp_path / "run", codec=codec, layout=layout), "70x31@7"
    options = {"presets": [preset], "parameters": {"w": {"encoding": encoding}}}
    seen = Evaluation(source, tmp_path / "e", {"w": "Watcher"}, start_s=0.3, end_s=1.7, **options)
    export(capsys, source, tmp_path / "bag", "--preset", preset, "--start", 0.3, "--end", 1.7)
    bag = read_bag(tmp_path / "bag")
    images, infos = bag["/camera/image"], bag["/camera/camera_info"]
    ours = [(header_ns(each), hashlib.sha256(each.data).hexdigest()[:16]) for each in images]
    assert ours == [(note["stamp_ns"], note["digest"]) for note in seen.notes("w", preset)]
    assert len(ours) >= 9
    assert {each.encoding for each in images} == {encoding}
    assert list(map(header_ns, infos)) == list(map(header_ns, images))
    scale, k = 70 / 160, small_runs.pinhole("").k
    assert (infos[0].width, infos[0].height) == (70, 31)
    assert infos[0].k[[0, 2]] == pytest.approx([scale * k[0], scale * (k[2] + 0.5) - 0.5])


@pytest.mark.parametrize("distro", ["jazzy", "humble"])
def test_a_later_span_has_the_static_transforms_and_no_truth(run, tmp_path, capsys, distro):
    export(capsys, run, tmp_path / "bag", "--start", 0.5, "--end", 1, "--ros-distro", distro)
    bag = read_bag(tmp_path / "bag")
    assert bag.keys() == {TOPIC, "/bow/camera_info", "/notes", "/tf_static"}
    assert list(map(header_ns, bag[TOPIC])) == [stamp_ns(number) for number in range(5, 10)]
    assert [each.data for each in bag["/notes"]] == [f"note {n}" for n in range(5, 10)]
    assert bag["/tf_static"][0].transforms[0].transform.translation.z == 3.0
    assert open_run(tmp_path / "bag").calibration.cameras == open_run(run).calibration.cameras


def test_cameras_of_one_namespace_keep_their_own_infos_and_are_taken_together(tmp_path, capsys):
    export(capsys, stereo_run(tmp_path / "run"), tmp_path / "bag", "--preset", "source@8")
    bag = read_bag(tmp_path / "bag")
    assert bag["/left/camera_info"][0].p[3] == 0 > bag["/right/camera_info"][0].p[3]
    left, right = (np.array([*map(header_ns, bag[side])][:6]) for side in ("/left", "/right"))
    assert (right - left).tolist() == [4_000_000] * 6


def test_truth_is_added_on_request_in_the_presets_pixels(run, tmp_path, capsys):
    boxes = camera_run(tmp_path / "run")
    export(capsys, boxes, tmp_path / "boxes", "--with-truth", "--preset", "80x40@10")
    bag = read_bag(tmp_path / "boxes")
    truth = bag["/truth/camera/image/boxes"]
    assert list(map(header_ns, truth)) == list(map(header_ns, bag["/camera/image"]))
    box = truth[0].detections[0].bbox
    assert (box.center.position.x, box.center.position.y) == (37.5, 20)
    assert (box.size_x, box.size_y) == (15, 10)
    export(capsys, run, tmp_path / "poses", "--with-truth")
    poses = read_bag(tmp_path / "poses")["/truth/odometry"]
    assert [(header_ns(each), each.child_frame_id) for each in poses] == [
        (stamp_ns(number), "base_link") for number in (0, 9)
    ]


def test_lidar_and_radar_become_clouds_and_our_own_types_are_named(tmp_path, capsys):
    simulate(tmp_path / "run", seconds=0.3, seed=0, sensors=["lidar", "radar"])
    printed = export(capsys, tmp_path / "run", tmp_path / "bag")
    bag, source = read_bag(tmp_path / "bag"), open_run(tmp_path / "run")
    assert bag.keys() == {"/lidar/points", "/radar/points", "/tf_static"}
    assert "/radar/clock" in printed.partition("not a standard message")[2]
    sweeps = [points.tobytes() for _, points in source.clouds("lidar")]
    assert [each.data.tobytes() for each in bag["/lidar/points"]] == sweeps
    turn, echoes = next(source.turns("radar"))
    x, y, _, strength, _ = bag["/radar/points"][0].data.view("<f4").reshape(-1, 5).T
    spokes, cells = np.nonzero(echoes)
    assert len(cells) > 0
    assert (strength == echoes[spokes, cells]).all()
    assert np.allclose(np.hypot(x, y) / turn.range_m[spokes] * echoes.shape[1], cells + 0.5)
    assert np.allclose((x + 1j * y) / np.hypot(x, y), np.exp(1j * turn.azimuth_rad[spokes]))


def test_a_real_bag_keeps_its_bytes_and_its_latched_topics(data, tmp_path, capsys):
    def stored(path):
        with AnyReader([path]) as reader:
            rows = [(c.topic, ns, bytes(raw)) for c, ns, raw in reader.messages()]
            offers = {c.topic: c.ext.offered_qos_profiles[0].durability for c in reader.connections}
        return sorted(row for row in rows if row[0] != "/tf_static"), offers

    source = data / "bags/nav2_turtlebot.mcap"
    export(capsys, source, tmp_path / "bag")
    assert stored(tmp_path / "bag") == stored(source)
    assert len(open_run(tmp_path / "bag").calibration.transforms) == len(
        open_run(source).calibration.transforms
    )


def test_packets_of_another_lidar_are_copied_with_a_note(data, tmp_path, capsys):
    source = data / "bags/velodyne_vlp16_packets"
    assert "VLP-16" in export(capsys, source, tmp_path / "bag")
    assert contents(open_run(tmp_path / "bag").messages()) == contents(open_run(source).messages())


def test_a_ros_1_bag_becomes_a_ros_2_bag(data, tmp_path, capsys):
    source = data / "bags/ros1_pointcloud2.bag"
    export(capsys, source, tmp_path / "bag", "--ros-distro", "humble")
    ours, theirs = (
        [each.data.tobytes() for topic in read_bag(path).values() for each in topic]
        for path in (tmp_path / "bag", source)
    )
    assert ours == theirs != []


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("bag", ["--stream", "/bow/imag"], "did you mean '/bow/image'"),
        ("bag", ["--start", "1e300"], "the run lasts 1.9 s"),
        ("bag", ["--preset", "640x480@10"], "the camera gives only 64x48"),
        ("bag", ["--encoding", "mono"], "did you mean 'mono8'"),
        ("bag", ["--start", "0.51", "--end", "0.52"], "no messages in this span"),
        ("a.txt", [], "give --format"),
        ("a.mp4", ["--ros-distro", "humble"], "--ros-distro is for bag, not mp4"),
        ("a.mp4", ["--stream", "/notes"], "it holds no pictures"),
        ("a.tum", ["--stream", "/notes"], "neither poses nor"),
    ],
)
def test_wrong_use_is_named_and_leaves_nothing(run, tmp_path, capsys, out, options, cause):
    code, _, errors = reeds(capsys, "export", run, tmp_path / "new" / out, *options)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert cause in errors


@pytest.mark.parametrize("kind", ["bag", "preview", "mp4", "images"])
def test_damage_leaves_nothing_and_nothing_is_overwritten(tmp_path, capsys, kind):
    source = write_run(tmp_path / "run")
    (segment,) = (source / "bags/bow_image").glob("*.mcap")
    flip(segment, segment.stat().st_size * 3 // 4)
    code, _, errors = reeds(capsys, "export", source, tmp_path / "out", "--format", kind)
    assert (code, list(tmp_path.iterdir())) == (1, [source])
    assert segment.name in errors
    (tmp_path / "out").write_text("mine")
    assert reeds(capsys, "export", source, tmp_path / "out", "--format", kind)[0] == 2
    assert (tmp_path / "out").read_text() == "mine"


def test_memory_does_not_grow_with_the_span(tmp_path, capsys):
    source = write_run(tmp_path / "run", numbers=range(150), frame_format=FrameFormat(320, 240, 10))
    peaks = []
    for number, end_s in enumerate((1, 3, 15)):
        tracemalloc.start()
        export(capsys, source, tmp_path / str(number), "--end", end_s)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 10 * 320 * 240 * 2
