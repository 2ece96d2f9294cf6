"""What a run looks like to an evaluation once its truth has been named."""

import json

import numpy as np
import pytest
from foreign_bags import header, make, pose_message, static_transforms, write_bag
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.log.box_truth import DETECTIONS, topic_boxes
from reeds_ros.log.messages import message_class
from reeds_ros.log.pose_streams import POSE_TYPES
from reeds_ros.replay.plan import Plan

STAMPS_NS = [1_700_000_000 * 10**9 + number * 10**8 for number in range(3)]
POSE, *_, ODOMETRY = POSE_TYPES


def camera(topic="/image", frame_id="eye"):
    fields = (4, 6, "mono8", 0, 6, np.zeros(24, np.uint8))
    images = ((ns, make("sensor_msgs/Image", header(ns, frame_id), *fields)) for ns in STAMPS_NS)
    return [(topic, ns + 999_999, image) for ns, image in images]


def poses(type_name=POSE, shift_ns=0, **frames):
    made = ((ns, pose_message(type_name, ns + shift_ns, np.eye(4), **frames)) for ns in STAMPS_NS)
    return [("/truth", ns, message) for ns, message in made]


def links(*pairs):
    return [("/tf_static", 1, static_transforms(*((*pair, np.eye(4)) for pair in pairs)))]


def given(tmp_path, rows, truth="/truth", frame=None, **inputs):
    bag = write_bag(tmp_path / f"bag{len(list(tmp_path.iterdir()))}", "SQLITE3", rows)
    run = Plan(str(bag), [], [], inputs, 0, None, 1, False, False, str(truth), frame).open_run()
    run.truth()
    return run


@pytest.mark.parametrize(
    ("rows", "asked", "frame_id", "warning"),
    [
        (poses(), None, "eye", "taken to be those of the frame 'eye'"),
        (poses() + links(("/base_link", "/eye")), None, "base_link", "frame 'base_link'; if"),
        (poses(world="base_link") + links(("base_link", "eye")), None, "base_link", "taken to"),
        (poses() + links(("imu", "eye")), "/imu", "imu", None),
        (poses() + links(("imu", "eye")), "imuu", "imuu", "did you mean 'imu'?"),
        (poses(ODOMETRY, body="/hull") + links(("hull", "eye")), None, "hull", None),
        (poses(ODOMETRY), "eye", "eye", None),
        (poses(ODOMETRY) + links(("map", "base_link"), ("map", "eye")), None, "base_link", "no st"),
    ],
)
def test_whose_poses_the_truth_holds(tmp_path, rows, asked, frame_id, warning):
    run = given(tmp_path, camera() + rows, frame=asked)
    assert run.truth().poses.frame_id == frame_id
    assert [warning in each for each in run.warnings] == ([True] if warning else [])


def test_the_topic_is_withheld(tmp_path):
    run = given(tmp_path, camera() + poses())
    assert list(run.streams) == ["/image"]
    assert {message.topic for message in run.messages()} == {"/image"}
    with pytest.raises(UsageError, match="truth is the truth, so it cannot play the role imu"):
        given(tmp_path, camera() + poses(), imu="truth")


def test_the_hash_names_what_is_true_and_not_where_it_was(tmp_path):
    file = tmp_path / "truth.csv"
    file.write_text("".join(f"{ns},0,0,0,1,0,0,0\n" for ns in STAMPS_NS))  # EuRoC
    rows = camera() + poses()
    assert given(tmp_path, rows).truth_hash == given(tmp_path, rows, file).truth_hash
    others = [given(tmp_path, camera() + poses(shift_ns=1)), given(tmp_path, rows, frame="b")]
    assert len({run.truth_hash for run in (given(tmp_path, rows), *others)}) == 3


def test_poses_that_a_tracker_lost_are_counted(tmp_path):
    rows = poses(ODOMETRY, body="eye")
    rows[1][2].pose.pose.orientation.w = 0.0
    run = given(tmp_path, camera() + rows)
    assert run.truth().poses.trajectory.stamps_ns.tolist() == STAMPS_NS[::2]
    assert run.warnings[0].startswith("1 poses of /truth are left out")


@pytest.mark.parametrize(
    ("rows", "truth", "message"),
    [
        (camera() + poses(), "/thruth", "no file, and no topic.*did you mean '/truth'"),
        (camera() + poses(), "/image", "neither a pose nor boxes.*choose from /truth"),
        (camera() + poses(shift_ns=37 * 10**9), "/truth", "from 1700000037.000.*one clock"),
        (camera() + camera("/aft") + poses(), "/truth", "/aft, /image with --input camera="),
        (poses(), "/truth", "role 'camera'.*sensor_msgs/msg/Image.*reeds info"),
    ],
)
def test_a_truth_that_does_not_fit_is_explained(tmp_path, rows, truth, message):
    with pytest.raises(UsageError, match=message):
        given(tmp_path, rows, truth)


def test_wrong_use_is_found_before_anything_is_written(data, tmp_path):
    bag, file = data / "bags/ros1_husky_gps_imu_odom.bag", data / "camera_kitti_06/poses.txt"
    for runs, options, message in [
        (bag, {"truth": "/fix"}, "has no orientation.*/husky_velocity_controller/odom"),
        (bag, {"truth": file}, "KITTI poses, which have no stamps, and .* has no camera"),
        (data / "bags/tiny_images_sqlite", {"truth": file}, "51 KITTI poses, but /image has 3"),
        (bag, {"truth_frame": "gps"}, "--truth, which is missing"),
        ([bag, bag], {"truth": file}, "truth of one run"),
    ]:
        with pytest.raises(ReedsError, match=message):
            evaluate(runs, "mono_odometry", out=tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def boxes(stamp_ns, *found, frame_id=""):
    """Each is a class, a centre, a turn and a size."""

    def vision(name, *fields):
        return message_class(f"vision_msgs/msg/{name}")(*fields)

    head, pose = header(stamp_ns, frame_id), pose_message(ODOMETRY, 0, np.eye(4)).pose
    detections = [
        vision(
            "Detection2D",
            head,
            [vision("ObjectHypothesisWithPose", vision("ObjectHypothesis", name, 1.0), pose)],
            vision("BoundingBox2D", vision("Pose2D", vision("Point2D", *centre), turn), *size),
            "",
        )
        for name, centre, turn, size in found
    ]
    return "/truth", stamp_ns + 5, vision("Detection2DArray", head, detections)


def test_a_topic_of_detections_labels_the_frames_with_its_stamps(tmp_path):
    first = boxes(STAMPS_NS[0], ("boat", (3, 2), 0, (4, 2)), ("7", (3, 2), np.pi / 2, (4, 2)))
    truth = given(tmp_path, [*camera(), first, boxes(STAMPS_NS[2])]).truth().boxes_2d["/image"]
    assert truth.stamps_ns.tolist() == STAMPS_NS[::2]
    assert [truth.class_names[each] for each in truth.boxes["class_id"]] == ["boat", "7"]
    assert truth.boxes["xywh_px"] == pytest.approx(np.array([[1, 1, 4, 2], [2, 0, 2, 4]]))


def test_detections_of_another_camera_stay_with_it(tmp_path):
    rows = [*camera(), *camera("/aft", "aft"), boxes(STAMPS_NS[0], frame_id="aft")]
    assert list(given(tmp_path, rows, camera="/image").truth().boxes_2d) == ["/aft"]


def test_bad_detections_are_named(tmp_path):
    for rows, message in [
        ([boxes(STAMPS_NS[0]), boxes(STAMPS_NS[0])], "the same stamp"),
        ([boxes(STAMPS_NS[0], ("a", (1, np.nan), 0, (1, 1)))], "not finite"),
    ]:
        with pytest.raises(DataError, match=rf"/truth at \d+ ns: .*{message}"):
            given(tmp_path, camera() + rows)


def test_detections_of_older_distributions(tmp_path):
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in {
        "ObjectHypothesisWithPose": "int64 id\nfloat64 score",
        "BoundingBox2D": "geometry_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
        "Detection2D": "ObjectHypothesisWithPose[] results\nBoundingBox2D bbox",
        "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    }.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    guess, box, detection, array = (c for n, c in store.types.items() if n.startswith("vision"))
    found = detection([guess(5, 1.0)], box(make("geometry_msgs/Pose2D", 3, 2, 0), 4, 2))
    with Writer(tmp_path / "bag", version=9) as bag:
        stream = bag.add_connection("/truth", DETECTIONS, typestore=store)
        bag.write(stream, 1, store.serialize_cdr(array(header(1), [found]), DETECTIONS))
    truth = topic_boxes(open_run(tmp_path / "bag"), "/truth")
    assert (*truth.class_names.values(), *truth.boxes["xywh_px"][0]) == ("5", 1, 1, 4, 2)


def coco(tmp_path, names, width=6):
    images = [{"id": n, "file_name": name, "width": width} for n, name in enumerate(names)]
    annotations = [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 2, 2]}]
    document = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    (tmp_path / "truth.json").write_text(json.dumps(document))
    return given(tmp_path, camera(), tmp_path / "truth.json")


@pytest.mark.parametrize("name", [f"frames/{STAMPS_NS[1]}.png", "1700000000.100000.png"])
def test_coco_images_that_are_named_by_stamps_need_no_assumption(tmp_path, name):
    run = coco(tmp_path, [name])
    truth = run.truth().boxes_2d["/image"]
    assert (*truth.stamps_ns, *truth.boxes["stamp_ns"], *run.warnings) == (STAMPS_NS[1],) * 2


@pytest.mark.parametrize(
    ("names", "width", "message"),
    [
        (["a.png", "b.png"], 6, "2 images for 3 frames; name each"),
        (["9.png", "11.png", "10.png"], 6, "different orders"),
        (["9.png", "10.png", "11.png"], 12, "it is 12x4, but the camera's frames are 6x4"),
        ([f"{STAMPS_NS[0] + 999_999}.png"], 6, "a stamp that no frame's header has"),
    ],
)
def test_coco_images_are_never_tied_to_frames_by_a_guess(tmp_path, names, width, message):
    with pytest.raises(DataError, match=message):
        coco(tmp_path, names, width)
