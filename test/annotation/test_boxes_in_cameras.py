"""Boxes and masks between their keys, and in the cameras."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from labelled import (
    CAMERA,
    START_MS,
    START_S,
    corners_px,
    key,
    labels_of,
    track,
    true_boxes_px,
    true_tracks,
)
from scipy.spatial.transform import Rotation, Slerp

from reeds_ros.annotation.blurring import also_hiding, blur
from reeds_ros.annotation.boxes import angles_of, box_at, boxes_at, rotation_of
from reeds_ros.annotation.labels import LabelClass, Mask
from reeds_ros.annotation.masks import fill, shape_at
from reeds_ros.annotation.outlines import bounds_px
from reeds_ros.annotation.pictures import Window, camera_picture
from reeds_ros.annotation.publishing import truth_of
from reeds_ros.annotation.radar_picture import radar_picture, scans_at
from reeds_ros.annotation.recording import Recording, Shot
from reeds_ros.annotation.sightings import sightings
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind
from reeds_ros.truth.records import UNLABELLED

NO_POINTS = np.zeros((0, 3))


@pytest.fixture(scope="module")
def recording(busy_channel):
    return Recording(open_run(busy_channel))


def ahead(recording, right_m, depth_m, at_s=1):
    shot = recording.shot(recording.lenses[0], START_MS + 1000 * at_s)
    return (np.linalg.inv(shot.camera_from_world) @ (right_m, 0, depth_m, 1))[:3]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_box_goes_straight_and_by_the_shortest_turn_and_is_absent_where_it_left():
    angles = [(0.3, -0.2, 3.0), (-0.1, 0.4, -3.0)]
    keys = (
        key(0, (0, 0, 0), angles[0]),
        key(4, (8, 4, 0), angles[1], leaves=True),
        key(9, (0, 0, 0)),
    )
    it = track(1, *keys)
    expected = Slerp([0, 4], Rotation.from_euler("xyz", angles))(1).as_matrix()
    box = box_at(it, START_MS + 1000)
    assert (box.centre_m.tolist(), box.key) == ([2, 1, 0], None)
    np.testing.assert_allclose([box.rotation, rotation_of(box.angles_rad)], [expected] * 2)
    present = [ms for ms in (-1, 0, 4000, 4001, 8999, 9000, 9001) if box_at(it, START_MS + ms)]
    assert present == [0, 4000, 9000]
    upright = rotation_of((0.3, np.pi / 2, 1))
    np.testing.assert_allclose(rotation_of(angles_of(upright)), upright, atol=1e-7)


def test_a_box_is_where_opencv_puts_it_and_none_folds_back_from_outside(recording):
    lens = recording.lenses[0]
    lens = replace(lens, camera=replace(lens.camera, d=(-0.35, 0.0, 0.001, -0.002, 0.0)))
    shot = recording.shot(lens, START_MS + 1000)

    def seen(right_m, depth_m, size_m=(4, 3, 2)):
        pose = {"centre_m": ahead(recording, right_m, depth_m), "angles_rad": (0.2, 0.1, 1.0)}
        box = box_at(track(1, key(1, **pose), size_m=size_m), START_MS + 1000)
        found = next(sightings(shot, [box], NO_POINTS), None)
        return found, corners_px(recording.run, pose | {"size_m": size_m}, 1, lens.camera)

    found, corners = seen(12, 50)
    expected = [*corners.min(axis=0), *np.ptp(corners, axis=0)]
    assert (bounds_px(found.outline_px), found.visibility) == (pytest.approx(expected, abs=0.2), 1)
    found, corners = seen(21, 50)
    assert bounds_px(found.outline_px) @ (1, 0, 1, 0) == pytest.approx(800)
    share = (800 - corners[:, 0].min()) / np.ptp(corners[:, 0])
    assert (0.2 < share < 0.8, found.visibility) == (True, pytest.approx(share, abs=0.15))
    found, corners = seen(84, 50)
    assert found is None
    assert 0 < corners[:, 0].mean() < 800  # where the polynomial alone would put it
    assert seen(0, -50)[0] is None
    assert bounds_px(seen(0, 0, (50, 50, 50))[0].outline_px) == pytest.approx([0, 0, 800, 550])


def test_boxes_and_the_lidar_s_points_cover_what_is_behind_them(recording):
    shot = recording.shot(recording.lenses[0], START_MS + 1000)
    places = {1: (0, 30, (6, 6, 6)), 2: (0, 60, (2, 2, 2)), 3: (0.5, 31, (1, 1, 1))}
    places[4] = (-40, 400, (10, 10, 5))  # behind the shore
    tracks = [track(n, key(1, ahead(recording, x, z)), size_m=s) for n, (x, z, s) in places.items()]
    boxes, lidar_m = boxes_at(tracks, START_MS + 1000), recording.points_m(START_MS + 1000)
    assert [each.visibility for each in sightings(shot, boxes[:3], NO_POINTS)] == [1, 0, 1]
    far = [next(sightings(shot, boxes[3:], points)).visibility for points in (NO_POINTS, lidar_m)]
    assert (far[0], far[1] < 0.25) == (1, True)


def test_the_truth_of_exact_labels_holds_what_the_simulator_drew(recording):
    run, seconds = recording.run, recording.seconds
    truth = truth_of(recording, labels_of(run, true_tracks(run)), seconds).boxes_2d[CAMERA]
    pairs = []
    for second in seconds:
        own = truth.boxes["stamp_ns"] == second * 10**9
        made = dict(zip(truth.track_ids[own].tolist(), truth.boxes[own], strict=True))
        drawn = true_boxes_px(run, second - START_S)
        pairs += [(made[n]["xywh_px"], box) for n, box in drawn.items() if min(box[2:]) > 10]
        assert all(each["crowd"] for n, each in made.items() if n not in drawn)
    assert len(pairs) > 10
    for made, drawn in pairs:  # The simulator's vessels roll, and their true boxes do not.
        assert (made[:2] < drawn[:2] + 2).all()
        assert (made[:2] + made[2:] > drawn[:2] + drawn[2:] - 2).all()
    assert np.median([drawn[2:].prod() / made[2:].prod() for made, drawn in pairs]) > 0.7


def test_masks_are_carried_onto_the_vessel_between_their_frames(small_voyage):
    recording = Recording(run := open_run(small_voyage))
    maps, lens = run.truth().map(MapKind.INSTANCES, CAMERA), recording.lenses[0]
    drawn = [maps.load(maps.stamps_ns.tolist().index((START_S + s) * 10**9)) for s in range(3)]
    number = max(np.unique(drawn[0])[1:], key=lambda n: min((each == n).sum() for each in drawn))
    masks = [
        Mask(
            source="person",
            author="ada",
            camera=CAMERA,
            time_ms=START_MS + 1000 * at_s,
            polygons_px=[
                each[:, 0].tolist()
                for each in cv2.findContours(
                    np.uint8(drawn[at_s] == number), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
                )[0]
            ],
        )
        for at_s in (0, 2)
    ]
    tracks = [
        each.model_copy(update={"masks": masks * (each.id == int(number))})
        for each in true_tracks(run, range(3))
    ]
    (made,) = truth_of(recording, labels_of(run, tracks), recording.seconds).maps
    assert np.array_equal(made.load(0) == number, drawn[0] == number)
    assert iou(made.load(1) == number, drawn[1] == number) > 0.7
    assert iou(drawn[0] == number, drawn[1] == number) < 0.1
    others = (drawn[1] != 0) & (drawn[1] != number)
    assert np.mean(made.load(1)[others] == UNLABELLED) > 0.95
    beyond = recording.shot(lens, START_MS + 2050)
    assert shape_at(recording, next(t for t in tracks if t.masks), beyond, START_MS + 2050) == []


def test_a_mask_turns_from_one_drawing_into_the_next(recording):
    def square(at_s, half_px):
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_px + (399.5, 274.5)
        own = {"camera": CAMERA, "time_ms": START_MS + 1000 * at_s, "polygons_px": [corners]}
        return Mask(source="person", author="ada", **own)

    # It keeps station ahead of the camera.
    keys = [key(at_s, ahead(recording, 0, 50, at_s), (0, 0, 1.5)) for at_s in range(5)]
    it = track(1, *keys, masks=(square(0, 20), square(4, 60)), size_m=(1, 8, 3))
    (shape,) = shape_at(
        recording, it, recording.shot(recording.lenses[0], at := START_MS + 1000), at
    )
    assert shape.mean(axis=0) == pytest.approx((399.5, 274.5), abs=6)
    assert np.sqrt(cv2.contourArea(shape.astype(np.float32))) == pytest.approx(60, rel=0.1)


def test_the_blur_follows_an_object_past_its_keys_and_grows_with_its_doubt(recording):
    lens, noise = recording.lenses[0], np.random.default_rng(0).integers(0, 2**16, (550, 800))
    start_m, end_m = ahead(recording, -5, 80), ahead(recording, 5, 80)

    def blurred(at_ms, *keys, **more):
        shot = Shot(lens, at_ms * 10**6, recording.shot(lens, START_MS + 1000).camera_from_world)
        labels = labels_of(recording.run, [track(1, *keys, size_m=(0.6, 0.6, 1.8), **more)])
        blur(pixels := noise.astype(np.uint16), recording, labels, shot, at_ms)
        return pixels != noise

    keys = key(0, start_m), key(1, end_m)
    column = {metres: round(400 + lens.camera.k[0] * metres / 80) for metres in (-13, 0, 5, 13)}
    assert blurred(START_MS + 500, *keys)[275, column[0]]
    assert blurred(START_MS + 1800, *keys)[275, [column[5], column[13]]].all()
    assert blurred(START_MS - 800, *keys)[275, column[-13]]
    assert not blurred(START_MS + 2200, *keys).any()
    assert not blurred(START_MS + 500, *keys, class_name="bird").any()
    assert blurred(START_MS + 500, *keys, class_name=None).any()
    assert blurred(START_MS, key(0, start_m, deviation_m=4))[275, column[5]]


@pytest.mark.parametrize("layout", ["mono", "rgb", "rggb", "gbrg"])
@pytest.mark.parametrize("scale", [0.11, 0.5, 0.8, 5])
def test_a_window_shows_each_pixel_at_its_place_and_in_its_colour(layout, scale):
    pixels = np.zeros((1100, 1604, 3) if layout == "rgb" else (1100, 1604), np.uint16)
    patch = pixels[640:680, 920:960]
    row, column = divmod(layout.find("r"), 2)
    red = {"mono": patch, "rgb": patch[..., 0]}.get(layout, patch[row::2, column::2])
    red[:] = 65535
    window = Window(940 - 100.3 / scale, 660 - 110.6 / scale, scale, 300, 240)
    picture = camera_picture(pixels, layout, window, 0)
    if layout != "mono":
        assert not picture[..., :2].any()
    moments = cv2.moments((picture if layout == "mono" else picture[..., 2]) ** 2.2)
    middle = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert middle == pytest.approx((100.3, 110.6), abs=0.2 + 0.6 * scale)


def test_the_radar_s_echoes_lie_on_the_vessels_and_not_on_open_water(recording):
    boat_m = recording.world_from_body(time_ms := START_MS + 2000)[:3, 3]
    window = Window(boat_m[0] - 100, -boat_m[1] - 100, 2, 400, 400)
    picture = radar_picture(scans_at(recording, time_ms), window).max(axis=2)
    near = []
    for box in boxes_at(true_tracks(recording.run), time_ms):
        if np.linalg.norm(box.centre_m - boat_m) < 60:
            inside = np.zeros(picture.shape, np.uint8)
            corners = 2 * (box.corners_m[[0, 2, 6, 4], :2] * (1, -1) - (window.left, window.top))
            fill(inside, [corners], 1)
            near.append(np.mean(picture[inside > 0] > 60))
    assert (len(near) > 3, np.median(near) > 0.4, np.mean(picture > 60) < 0.25) == (True,) * 3


def test_a_fisheye_s_rim_is_black_and_a_class_can_be_hidden_after_publishing(recording):
    shot = recording.shot(lens := recording.lenses[0], START_MS + 1000)
    k = (200, 0, 399.5, 0, 200, 274.5, 0, 0, 1)
    wide = replace(lens.camera, k=k, d=(0,) * 4, distortion_model="equidistant")
    pixels, none = np.ones((550, 800), np.uint16), labels_of(recording.run, [])
    blur(pixels, recording, none, replace(shot, lens=replace(lens, camera=wide)), shot.time_ms)
    assert np.flatnonzero(pixels[274])[-1] == pytest.approx(399.5 + 200 * np.radians(85), abs=1)

    house = track(1, key(1, ahead(recording, 0, 50)), class_name="building")
    labels = labels_of(recording.run, [house])
    for own, count in ((labels, 0), (also_hiding(labels, {"building": LabelClass()}), 1)):
        assert blur(pixels, recording, own, shot, START_MS + 1000) == count
