"""Label files, checked against VCD and pycocotools."""

import copy
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco
from vcd import core, scl, types, utils

from reeds_ros.annotation.boxes import box_at
from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.exchange import coco_reader, openlabel_reader
from reeds_ros.annotation.exchange.label_file import LabelFile
from reeds_ros.annotation.exchange.openlabel_writer import openlabel_of
from reeds_ros.annotation.exchange.outlines import outlines_px
from reeds_ros.annotation.exchange.reading import MOST_BYTES, read_label_file
from reeds_ros.annotation.exchange.timestamps import times_ms
from reeds_ros.annotation.labels import Key, LabelClass, Labels, Mask, Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.errors import DataError
from reeds_ros.geometry.lenses import to_pixels
from reeds_ros.log import open_run
from reeds_ros.truth.coco_masks import united_counts

START_S = 1_748_779_200
START_MS = 1000 * START_S
CAMERA, SHAPE = "/camera/image", (276, 400)
CLASSES = read_classes()
BY_ADA = {"source": "person", "author": "Åda"}
BY_FIT = {"source": "program", "author": "fit"}
BOX = [30.0, 4.0, 1.0, 0.1, -0.2, 0.7, 12.0, 4.0, 3.0]
AT = "openlabel.frames.0.objects.5.object_data.cuboid[0]"


def key(after_ms, x_m, yaw_rad=0.0, **more):
    pose = {"centre_m": (x_m, 1 / 3, 1), "angles_rad": (0.1, -0.2, yaw_rad)}
    return Key(time_ms=START_MS + after_ms, **pose, **(BY_FIT | more))


RING = (((0, 0), (9.5, 0), (9, 9), (0, 9)), ((3, 3), (6, 3), (6, 6)), ((20, 20),))
TRACKS = (
    Track(
        id=7,
        class_name="kayak",
        size_m=(5, 0.7, 0.4),
        keys=(key(0, 30, 3.0, basis="ais+lidar", deviation_m=2.5), key(2400, 40, 9.5, **BY_ADA)),
        masks=(Mask(camera=CAMERA, time_ms=START_MS + 1200, polygons_px=RING, **BY_ADA),),
        reviewed_by="Bo",
        **BY_ADA,
    ),
    Track(
        id=3,
        size_m=(9, 3, 2),
        keys=(key(-5000, 1), key(500, 2, leaves=True), key(2000, 3, leaves=True)),
        **BY_FIT,
    ),
)


@pytest.fixture(scope="module")
def recording(short_runs):
    return Recording(open_run(short_runs[0]))


@pytest.fixture(scope="module")
def labels(recording):
    classes, reviews = CLASSES | {"kayak": LabelClass(blur=False)}, {START_S + 1: "Bo"}
    return Labels(origin=recording.poses.origin, classes=classes, reviews=reviews, tracks=TRACKS)


@pytest.fixture(scope="module")
def read(recording, tmp_path_factory):
    path = tmp_path_factory.mktemp("exchange") / "labels.json"

    def read(document, existing=TRACKS):
        path.write_text(json.dumps(document, indent=1), "utf-8-sig", newline="\r\n")
        return read_label_file(path, recording, CLASSES, existing, "Cy")

    return read


def changed(document, place, value):
    """A copy. `place` is a JSON path, or its keys."""
    if isinstance(place, str):
        place = place.replace("[", ".").replace("]", "").split(".")
    inner = document = copy.deepcopy(document)
    for number, step in enumerate(place, 1):
        at = int(step) if isinstance(inner, list) else step
        if number == len(place):
            inner[at] = value
        inner = inner[at]
    return document


def foreign(stamps=(START_S, START_S + 1, START_S + 2), **cuboid):
    def frame(stamp):
        shape = {"name": "b", "val": list(BOX), "coordinate_system": "world"} | cuboid
        objects = {"5": {"object_data": {"cuboid": [shape]}}}
        return {"frame_properties": {"timestamp": stamp}, "objects": objects}

    frames = {str(number): frame(stamp) for number, stamp in enumerate(stamps)}
    objects = {"5": {"name": "tug", "type": "Tug boat"}}
    return {"openlabel": {"metadata": {}, "objects": objects, "frames": frames}}


def assert_corners(track, time_ms, expected_m):
    corners_m = box_at(track, time_ms).corners_m
    assert np.linalg.norm(corners_m[:, None] - expected_m, axis=2).min(axis=0).max() < 1e-4


def vcd_corners_m(values, world_from_system):
    return (world_from_system @ utils.generate_cuboid_points_ref_4x8(values))[:3].T


def test_a_round_trip_gives_equal_labels(read, labels, recording):
    found = read(openlabel_of(labels, recording))
    again = Labels(
        origin=labels.origin, classes=found.classes, reviews=found.reviews, tracks=found.tracks
    )
    assert (again, found.notes) == (labels, [])


def test_vcd_validates_the_export_and_sees_the_same_pixels(labels, recording, tmp_path):
    (path := tmp_path / "labels.json").write_text(json.dumps(openlabel_of(labels, recording)))
    (file := core.OpenLABEL()).load_from_file(str(path), validation=True)
    stamp = f"{START_S + 1}.000"
    [(number, frame)] = [
        each
        for each in file.data["openlabel"]["frames"].items()
        if each[1]["frame_properties"]["timestamp"] == stamp
    ]
    assert list(frame["objects"]) == ["7"]
    cuboid = file.get_object_data("7", "box", number)
    assert cuboid["attributes"] == {"boolean": [{"name": "interpolated", "val": True}]}
    corners_m = vcd_corners_m(cuboid["val"], np.eye(4))
    assert_corners(TRACKS[0], START_MS + 1000, corners_m)

    scene, shot = scl.Scene(file), recording.shot(recording.lenses[0], START_MS + 1000)
    ahead_m = np.array([[3.0, -1, 40, 1]]).T
    world_m = np.linalg.inv(shot.camera_from_world) @ ahead_m
    seen_m = scene.transform_points3d_4xN(world_m, "world", CAMERA, number)
    pixels_px = scene.get_camera(CAMERA).project_points3d(seen_m)[0][:2].T
    assert pixels_px == pytest.approx(to_pixels(shot.lens.camera, ahead_m[:3].T), abs=0.01)


def test_vcd_projects_through_an_exported_fisheye_as_we_do(labels, short_runs):
    recording = Recording(open_run(short_runs[0]))
    [lens] = recording.lenses
    camera = replace(lens.camera, distortion_model="equidistant", d=(0.1, -0.02, 0.01, 0.0))
    recording.lenses = [replace(lens, camera=camera)]
    (file := core.OpenLABEL()).load_from_string(json.dumps(openlabel_of(labels, recording)))
    aside_m = np.array([[13.0, -6, 40, 1]]).T
    pixels_px = scl.Scene(file).get_camera(CAMERA).project_points3d(aside_m)[0][:2].T
    assert pixels_px == pytest.approx(to_pixels(camera, aside_m[:3].T), abs=0.01)


def test_an_export_that_was_edited_keeps_the_edit_and_loses_the_review(read, labels, recording):
    place = "openlabel.frames.3.objects.7.object_data.cuboid[0].val[0]"
    track = read(changed(openlabel_of(labels, recording), place, 99.0)).tracks[0]
    edited = box_at(track, START_MS + 1000).key
    assert (edited.centre_m[0], edited.author, track.reviewed_by) == (99, "imported by Cy", None)
    assert_corners(track, START_MS + 2000, box_at(TRACKS[0], START_MS + 2000).corners_m)


def test_another_runs_export_gets_new_ids_and_no_reviews(read, labels, recording):
    document = openlabel_of(labels.model_copy(update={"tracks": TRACKS[:1]}), recording)
    found = read(changed(document, "openlabel.metadata.reeds_ros.run", "other"))
    assert found.tracks == [TRACKS[0].model_copy(update={"id": 8, "reviewed_by": None})]
    assert (found.reviews, len(found.notes)) == ({}, 2)
    with pytest.raises(DataError, match="another world"):
        read(changed(document, "openlabel.metadata.reeds_ros.origin", [1, 2, 3]))


def test_a_file_that_vcd_wrote_is_placed_through_the_rig(read, recording):
    file, kinds = core.OpenLABEL(), types.CoordinateSystemType
    file.set_use_uuid(True)
    file.add_annotator("Di")
    vehicle_from_camera = utils.create_pose(
        utils.euler2R([0.3, 0.1, -1]), np.array([[1.0, 2, 3]]).T
    )
    pose = types.PoseData(vehicle_from_camera.ravel().tolist(), types.TransformDataType.matrix_4x4)
    file.add_coordinate_system("vehicle", kinds.local_cs)
    file.add_coordinate_system("front", kinds.sensor_cs, "vehicle", pose)
    file.add_stream("front", CAMERA, "", core.StreamType.camera)
    for number in range(3):
        file.add_frame_properties(number, f"2025-06-01T14:00:0{number}+02:00")
    turned = [*BOX[:3], 0.5, -0.1, 0.7, 0.5, *BOX[6:]]
    tug, sign = file.add_object("a", "Tug-Boat"), file.add_object("b", "waterway sign")
    for number, length_m in ((0, 12.0), (2, 14.0)):
        values = [*BOX[:6], length_m, *BOX[7:]]
        file.add_object_data(tug, types.cuboid("box", values, coordinate_system="front"), number)
    file.add_object_data(tug, types.bbox("flat", (1, 2, 3, 4)), 0)
    outline = (1, 2, 30, 4, 5, 60), types.Poly2DType.MODE_POLY2D_ABSOLUTE, True
    file.add_object_data(tug, types.poly2d("outline", *outline, coordinate_system="front"), 2)
    file.add_object_data(sign, types.cuboid("box", turned, coordinate_system="vehicle"))
    file.add_object("c", "rail")

    found = read(json.loads(file.stringify()))
    first, second = found.tracks
    assert (first.id, first.class_name, second.id) == (8, "tug_boat", 9)
    assert (first.source, first.author, first.reviewed_by) == ("person", "Di", None)
    assert [each.leaves for each in first.keys] == [True, False]
    assert [(m.time_ms, m.polygons_px) for m in first.masks] == [
        (START_MS + 2000, (((1, 2), (30, 4), (5, 60)),))
    ]
    for time_ms in (START_MS, START_MS + 2000):
        camera = np.linalg.inv(recording.shot(recording.lenses[0], time_ms).camera_from_world)
        assert_corners(first, time_ms, vcd_corners_m([*BOX[:6], 13, *BOX[7:]], camera))
        vehicle = camera @ np.linalg.inv(vehicle_from_camera)
        assert_corners(second, time_ms, vcd_corners_m(turned, vehicle))
    for words in ("size varies", "bbox shapes left out", "no cuboid"):
        assert any(words in note and note.endswith(": 1") for note in found.notes)


def test_another_tools_world_is_placed_by_its_poses_of_the_body(read, recording):
    pose = {"euler_angles": [0.5, 0, 0], "translation": [100, 0, 0]}
    transform = {"src": "base_link", "dst": "world", "transform_src_to_dst": pose}
    place = "openlabel.frames.0.frame_properties.transforms"
    [track] = read(changed(foreign([START_S]), place, {"pose": transform})).tracks
    theirs_from_body = utils.get_transform_as_matrix4x4(pose)
    ours_from_theirs = recording.world_from_body(START_MS) @ np.linalg.inv(theirs_from_body)
    assert_corners(track, START_MS, vcd_corners_m(BOX, ours_from_theirs))


def test_kognics_cuboids_face_along_y(read, recording):
    stream = {"text": [{"name": "stream", "val": "base_link"}]}
    values = [1, 2, 3, 0, 0, 0, 1, 4, 12, 3]
    [track] = read(foreign(val=values, coordinate_system=None, attributes=stream)).tracks
    body = recording.world_from_body(START_MS)
    assert track.size_m == (12, 4, 3)
    assert box_at(track, START_MS).rotation[:, 0] == pytest.approx(body[:3, 1])


def test_a_sensors_own_stamp_is_moved_onto_the_clock_of_the_poses(short_runs, tmp_path):
    run = open_run(short_runs[0])
    run.calibration = replace(run.calibration, time_offsets_ns={CAMERA: 30_000_000})
    streams = {CAMERA: {"stream_properties": {"sync": {"timestamp": f"{START_S}.2"}}}}
    document = foreign([START_S], coordinate_system=CAMERA)
    document = changed(document, "openlabel.frames.0.frame_properties.streams", streams)
    (path := tmp_path / "labels.json").write_text(json.dumps(document))
    [track] = read_label_file(path, Recording(run), CLASSES, [], "Cy").tracks
    assert track.keys[0].time_ms == START_MS + 230


def test_a_static_object_in_the_world_needs_two_keys_and_no_frames(read):
    document = foreign()
    data = document["openlabel"]["frames"]["0"]["objects"]["5"]["object_data"]
    document["openlabel"]["objects"]["5"]["object_data"] = data
    for frame in document["openlabel"]["frames"].values():
        del frame["objects"]
    for each in (document, changed(document, "openlabel.frames", {})):
        assert [k.time_ms - START_MS for k in read(each).tracks[0].keys] == [0, 2000]


def test_with_no_intervals_an_object_leaves_when_a_frame_lacks_it(read):
    [track] = read(changed(foreign(), "openlabel.frames.1.objects", {})).tracks
    assert [each.leaves for each in track.keys] == [True, False]
    assert (track.source, track.author) == ("program", "imported by Cy")


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize("power", [0, 3, 6, 9])
def test_timestamps_may_have_any_unit(read, kind, power):
    [track] = read(foreign([kind((START_S + 1) * 10**power)])).tracks
    assert track.keys[0].time_ms == START_MS + 1000


def test_a_timestamp_that_fits_in_two_units_is_refused(tmp_path):
    with pytest.raises(DataError, match="b: 2 is in the run as seconds and as milliseconds"):
        times_ms(LabelFile(tmp_path, "Cy"), {"a": 0, "b": 2}, range(5000))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("openlabel.objects.5.type", "Tugboat", "did you mean 'tug_boat'.*classes file"),
        ("openlabel.frames.1.frame_properties.timestamp", 1.5, "outside the run"),
        ("openlabel.frames.1.frame_properties.timestamp", START_MS + 1000, "as seconds since"),
        ("openlabel.frames.1.frame_properties.timestamp", "2025-06-01 12:00:01", "no time zone"),
        ("openlabel.frames.1.frame_properties.timestamp", START_S, "after that of frame 0"),
        ("openlabel.frames.1.frame_properties.timestamp", None, "is missing"),
        ("openlabel.frames.1.objects.6", {}, "not among openlabel.objects"),
        ("openlabel.frames.1", [], "should be an object"),
        ("openlabel.streams", dict.fromkeys(map(str, range(101))), "at most 100 entries"),
        (f"{AT}.val", BOX[:8], "at least 9"),
        (f"{AT}.val", [*BOX, 1], "quaternion"),
        (f"{AT}.val[2]", float("nan"), "finite"),
        (AT, {"val": [*BOX[:8], 0], "coordinate_system": "world"}, "above 0"),
        (AT, {"val": BOX, "coordinate_system": "odom"}, "nothing ties .* 'odom'"),
        (AT, {"val": BOX}, "names no coordinate_system"),
    ],
)
def test_malformed_openlabel_is_refused_with_place_and_cause(read, place, value, cause):
    with pytest.raises(DataError, match=cause) as raised:
        read(changed(foreign(), place, value))
    assert raised.value.place.startswith(place)


def filled(polygons_px, shape=SHAPE):
    polygons = [np.array(each, np.int32) for each in polygons_px]
    return cv2.fillPoly(np.zeros(shape, np.uint8), polygons, 1)


def instances(*segmentations, after_ms=1000):
    image = {"id": 1, "file_name": f"images/camera/image/{START_MS + after_ms}000000.png"}
    annotations = [
        {"image_id": 1, "segmentation": each, "attributes": {"track_id": 7}}
        for each in segmentations or [[[10, 10, 50, 10, 50, 40]]]
    ]
    return {"images": [image | {"width": 400, "height": 276}], "annotations": annotations}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing()))
def test_outlines_fill_the_same_pixels(pixels):
    counts = united_counts([coco.encode(np.asfortranarray(pixels, np.uint8))])
    assert np.array_equal(filled(outlines_px(counts, len(pixels)), pixels.shape), pixels)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_cocos_three_forms_of_one_frame_become_one_mask(read):
    ring = np.zeros(SHAPE, np.uint8, order="F")
    ring[100:150, 200:260], ring[110:120, 210:230] = 1, 0
    compressed = {"size": SHAPE, "counts": coco.encode(ring)["counts"].decode()}
    plain = {"size": SHAPE, "counts": [0, 5, 400 * 276 - 5]}
    overlapping = [[10, 10, 50, 10, 50, 40.5], [30, 5, 70, 5, 40, 30]]
    expected = ring | coco.decode(coco.frPyObjects(overlapping, *SHAPE)).max(axis=2)
    expected[:5, 0] = 1
    found = read(instances(compressed, plain, overlapping, []))
    [track] = found.tracks
    new, old = track.masks
    assert np.array_equal(filled(new.polygons_px), expected)
    assert (new.camera, new.time_ms, new.author) == (CAMERA, START_MS + 1000, "imported by Cy")
    assert (old, track.keys, track.reviewed_by) == (TRACKS[0].masks[0], TRACKS[0].keys, None)
    assert "annotations left out, since they have no segmentation: 1" in found.notes


def test_a_mask_between_seconds_has_its_frames_time_and_replaces_the_one_there(read):
    image = {"id": 1, "topic": CAMERA, "stamp_ns": (START_MS + 1200) * 10**6}
    found = read(instances() | {"images": [image], "info": {"contributor": "Di"}})
    [mask] = found.tracks[0].masks
    assert (mask.time_ms, mask.source, mask.author) == (START_MS + 1200, "person", "Di")


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("images[0].file_name", "frame_1.png", r"images\[0\]: .*CAMERA/STAMP_NS.png"),
        ("images[0].file_name", "camera/imag/1.png", "did you mean 'camera/image'"),
        ("images[0].file_name", f"{START_MS}000001.png", "no frame with the stamp"),
        ("images[0].width", 200, "200x276, but"),
        ("annotations[0].track_id", 3, r"annotations\[0\]: track 3 is absent"),
        ("annotations[0].track_id", 4, "track_id: .* no track 4"),
        ("annotations[0].attributes", {}, "no track_id"),
        ("annotations[0].segmentation", {"size": SHAPE, "counts": [1, 2]}, "do not fill"),
        ("annotations[0].segmentation", {"size": SHAPE, "counts": [1, -2]}, r"counts\[1\]: it"),
    ],
)
def test_malformed_coco_is_refused_with_place_and_cause(read, place, value, cause):
    with pytest.raises(DataError, match=cause):
        read(changed(instances(), place, value))


def test_files_past_a_limit_are_refused(read, recording, tmp_path, monkeypatch):
    with (path := tmp_path / "large.json").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(DataError, match="over 200,000,000 bytes"):
        read_label_file(path, recording, CLASSES, [], "Cy")
    with pytest.raises(DataError, match="no id is left"):
        read(foreign(), [TRACKS[0].model_copy(update={"id": 65534})])
    monkeypatch.setattr(openlabel_reader, "MOST_CUBOIDS", 2)
    monkeypatch.setattr(coco_reader, "MOST_PIXELS", 1000)
    for document, cause in ((foreign(), "over 2 cuboids"), (instances(), "over 1,000 pixels")):
        with pytest.raises(DataError, match=cause):
            read(document)


def places(value, above=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:10])
    for step, inner in items:
        yield (*above, step)
        if isinstance(inner, dict | list) and step != "classes":
            yield from places(inner, (*above, step))


ODD = st.sampled_from([10**400, -1, 0, 1e300, "\ud800", "\n", "", "body", CAMERA, [], {}, None])
VALUES = st.recursive(
    ODD | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@pytest.mark.parametrize("kind", ["own", "other run", "foreign", "coco"])
def test_any_damage_is_read_or_refused_in_one_line(read, labels, recording, kind):
    own = openlabel_of(labels.model_copy(update={"tracks": TRACKS[:1]}), recording)
    document = {
        "own": own,
        "other run": changed(own, "openlabel.metadata.reeds_ros", None),
        "foreign": foreign(coordinate_system=CAMERA),
        "coco": instances([[1, 1, 9, 1, 9, 9]], {"size": [*SHAPE], "counts": [3, 400 * 276 - 3]}),
    }[kind]
    document = json.loads(json.dumps(document).replace("kayak", "bird"))
    assert read(document).tracks

    @settings(max_examples=150, derandomize=True, deadline=None)
    @given(st.sampled_from(list(places(document))), VALUES)
    def damage(place, value):
        try:
            lines = read(changed(document, place, value)).notes
        except DataError as error:
            lines = [str(error)]
        assert all(line.isprintable() and len(line) < 1000 for line in lines)

    damage()
