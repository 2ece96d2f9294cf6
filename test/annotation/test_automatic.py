import math
from dataclasses import replace

import numpy as np
import pytest

from reeds_ros.annotation.automatic.annotator import annotate
from reeds_ros.annotation.boxes import box_at, boxes_at
from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.recording import Recording
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform, messages, open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.sensors.ais import Hull, Motion, Station
from reeds_ros.simulation import earth, simulate
from reeds_ros.simulation.traffic.sweeper import POINT
from reeds_ros.simulation.traffic.writer import LIDAR_TOPIC, write_traffic
from reeds_ros.simulation.voyage import START_NS
from reeds_ros.truth.records import PoseTruth, Truth

CLASSES, VESSEL, START_MS = read_classes(), "reeds_ros/msg/Vessel", START_NS // 10**6


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    path = tmp_path_factory.mktemp("harbour") / "run"
    traffic = write_traffic(path, 15, 110)
    with open_run(path) as run:
        truth = run.truth().boxes_3d.boxes.reshape(traffic.hits.shape)
        yield run, traffic, truth, annotate(Recording(run), CLASSES)


def nearest(tracks, true):
    boxes = boxes_at(tracks, true["stamp_ns"] // 10**6)
    errors_m = [math.dist(box.centre_m[:2], true["centre_m"][:2]) for box in boxes]
    return boxes[np.argmin(errors_m)], min(errors_m)


def test_the_lidar_corrects_the_ships_that_it_sees(harbour):
    run, traffic, truth, outcome = harbour
    Labels(classes=CLASSES, tracks=outcome.tracks)
    boat_m = Recording(run).world_from_body(START_MS)[:3, 3]
    furthest_m = (
        np.linalg.norm(truth[0]["centre_m"] - boat_m, axis=1) + truth[0]["size_m"][:, 0] / 2
    )
    seen = np.flatnonzero(traffic.has_ais & (traffic.hits.min(0) > 50) & (furthest_m < 245))
    assert len(seen) >= 3
    means_m, covered, lengths, deviations_m = [], [], [], []
    for vessel in seen:
        boxes, errors_m = zip(*(nearest(outcome.tracks, t) for t in truth[:, vessel]), strict=True)
        true, box = truth[-1, vessel], boxes[-1]
        assert len({each.track.id for each in boxes}) == 1
        assert box.key.basis == "ais+lidar"
        means_m.append(np.mean(errors_m))
        covered += [e < 2 * each.deviation_m for e, each in zip(errors_m, boxes, strict=True)]
        deviations_m.append(box.deviation_m)
        lengths.append(box.track.size_m[0] / true["size_m"][0])
        waterline_m = true["centre_m"][2] - true["size_m"][2] / 2
        assert box.centre_m[2] - box.track.size_m[2] / 2 == pytest.approx(waterline_m, abs=0.4)
    assert np.median(means_m) < 1.5
    assert np.median(np.abs(np.log(lengths))) < 0.1
    assert np.mean(covered) > 0.7
    assert min(deviations_m) < 1.5


def test_ships_beyond_the_lidar_are_kept_with_their_uncertainty(harbour):
    _, traffic, truth, outcome = harbour
    found = [nearest(outcome.tracks, t) for t in truth[7, traffic.has_ais & ~traffic.hits.any(0)]]
    assert len(found) > 50
    assert np.mean([error_m < 2 * box.deviation_m < 100 for box, error_m in found]) > 0.85


def test_boats_without_ais_are_proposed_and_the_shore_is_not(harbour):
    _, traffic, truth, outcome = harbour
    proposals = [track for track in outcome.tracks if track.keys[0].basis == "lidar"]
    plain = truth[7, ~traffic.has_ais & (traffic.hits.min(0) > 50)]
    assert len(plain)
    # At anchor, a boat may be taken for its neighbour with AIS, which is then proposed instead.
    assert all(nearest(outcome.tracks, true)[1] < 2 for true in plain)
    assert any(nearest(proposals, true)[1] < 2 for true in plain)
    assert all(track.class_name is None for track in proposals)
    assert len(proposals) <= (~traffic.has_ais & traffic.hits.any(0)).sum() + 1
    assert any("such as the shore" in note for note in outcome.notes)


def test_without_an_origin_there_are_only_proposals(harbour):
    recording = Recording(harbour[0])
    recording.poses, recording.seconds = (
        replace(recording.poses, origin=None),
        recording.seconds[:5],
    )
    outcome = annotate(recording, CLASSES)
    assert {key.basis for track in outcome.tracks for key in track.keys} == {"lidar"}
    assert "no origin" in outcome.notes[0]


def test_two_lidars_that_each_see_half_find_what_one_does(harbour, tmp_path):
    run, traffic, truth, whole = harbour
    fore = run.calibration.transform("base_link", "lidar")
    aft = fore @ np.array([[-1.0, 0, 0, -3], [0, -1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    mounts = [Transform("base_link", "fore", fore), Transform("base_link", "aft", aft)]
    with create_run(tmp_path / "run", calibration=Calibration({}, mounts)) as writer:
        for message in run.messages([LIDAR_TOPIC]):
            cloud = run.deserialize(message)
            points = cloud.data.view(POINT)
            ahead, astern = points[points["x"] > 0], points[points["x"] <= 0]
            astern["x"], astern["y"] = -3 - astern["x"], -astern["y"]
            for name, own in (("fore", ahead), ("aft", astern)):
                header = messages.header_message(message.stamp_ns, name)
                half = replace(cloud, header=header, width=len(own), data=own.view(np.uint8))
                data = messages.serialize(replace(half, row_step=own.nbytes))
                writer.bag(name).write(f"/{name}", message.type, message.stamp_ns, data)
        writer.add_truth(Truth(run.truth().poses))
    with open_run(tmp_path / "run") as halves:
        tracks = annotate(Recording(halves), CLASSES).tracks
    plain = truth[7, (traffic.hits.min(0) > 50) & (truth[7]["size_m"][:, 0] < 40)]
    assert len(plain) >= 3
    for true in plain:
        assert nearest(tracks, true)[1] < nearest(whole.tracks, true)[1] + 1.5


def test_the_boats_of_another_scene_are_found_in_a_lidars_packets(tmp_path):
    simulate(tmp_path / "run", seconds=3.3, sensors=["lidar"], truth=["boxes_3d"])
    with open_run(tmp_path / "run") as run:
        outcome, boxes = annotate(Recording(run), CLASSES), run.truth().boxes_3d.boxes
    true_m = boxes["centre_m"][np.abs(boxes["stamp_ns"] - START_NS - 2 * 10**9) < 10**8, :2]
    found = boxes_at(outcome.tracks, START_MS + 2000)
    assert len(found) >= 4
    assert all(np.hypot(*(true_m - box.centre_m[:2]).T).min() < 3 for box in found)
    assert "no AIS" in outcome.notes[0]


def test_the_nearest_boats_are_not_cut_at_their_cabins_and_lost(busy_channel):
    with open_run(busy_channel) as run:
        outcome, boxes = annotate(recording := Recording(run), CLASSES), run.truth().boxes_3d.boxes
    boxes = boxes[boxes["stamp_ns"] == START_NS]
    boat_m = recording.world_from_body(START_MS)[:3, 3]
    near = boxes[np.linalg.norm(boxes["centre_m"] - boat_m, axis=1) < 60]
    assert [nearest(outcome.tracks, true)[1] < 1 for true in near] == [True] * 5


def report(name, time_s, east_m, north_m, late_s=0, topic="/ais/vessels", **fields):
    latitude_deg, longitude_deg, _ = earth.geodetic(np.array([[east_m, north_m, 0]]))[0]
    stamp_ns = START_NS + (time_s + late_s) * 10**9
    motion = Motion(latitude_deg, longitude_deg, fix_second=time_s % 60, speed_m_s=0)
    given = {
        "own_ship": False,
        "station": 1,
        "extras": [],
        **vars(motion),
        **vars(Hull()),
        **fields,
    }
    header = messages.header_message(stamp_ns, "")
    return stamp_ns, topic, messages.message_class(VESSEL)(header=header, pseudonym=name, **given)


def annotated(path, reports, seconds=400):
    """The boat lies at the origin, and has no lidar."""
    stamps_ns = START_NS + 10**9 * np.arange(seconds)
    poses = Trajectory(stamps_ns, np.tile(np.eye(4), (seconds, 1, 1)))
    origin = earth.LATITUDE_DEG, earth.LONGITUDE_DEG, earth.SEA_LEVEL_M
    with create_run(path / "run") as writer:
        for stamp_ns, topic, message in sorted(reports, key=lambda each: each[0]):
            writer.bag("ais").write(topic, VESSEL, stamp_ns, messages.serialize(message))
        writer.add_truth(Truth(PoseTruth("base_link", poses, origin)))
    with open_run(path / "run") as run:
        return annotate(Recording(run), CLASSES)


def northward(time_s, east_m=500, **fields):
    motion = {"speed_m_s": 5, "course_enu_rad": math.pi / 2}
    return report("secret", time_s, east_m, 5 * time_s, **motion, **fields)


def test_late_reports_of_two_receivers_place_the_centre_and_not_the_antenna(tmp_path):
    reports = [northward(t, late_s=9) for t in range(0, 100, 10) if t != 50]
    reports += [northward(t, late_s=1, topic="/bus/vessels") for t in range(0, 100, 20)]
    reports += [northward(50, east_m=1400), northward(100, **vars(Hull(80, 90, 10, 4, 16)))]
    outcome = annotated(tmp_path, reports)
    (track,) = outcome.tracks
    assert (track.class_name, track.size_m[:2]) == ("tanker", (100, 20))
    box = box_at(track, START_MS + 53_000)
    assert box.centre_m[:2] == pytest.approx((506, 5 * 53 + 40), abs=0.1)
    assert box.angles_rad[2] == pytest.approx(math.pi / 2, abs=1e-3)
    assert "Left out 1 AIS positions far from the ship's others." in outcome.notes
    assert "secret" not in track.model_dump_json()


def test_a_ship_under_way_leaves_while_it_is_silent(tmp_path):
    (track,) = annotated(tmp_path, [northward(t) for t in (0, 10, 20, 370, 380)]).tracks
    assert track.class_name is None
    near, far = (box_at(track, START_MS + 1000 * each) for each in (20, 80))
    assert far.deviation_m > 1.5 * near.deviation_m
    assert box_at(track, START_MS + 200_000) is None
    assert box_at(track, START_MS + 375_000)


def test_of_the_stations_that_are_no_other_ship_only_a_real_aid_is_kept(tmp_path):
    virtual = messages.message_class("reeds_ros/msg/KeyValue")("virtual", "true")
    reports = [
        report("own", 0, 0, 0, own_ship=True),
        report("own", 1, 0, 0, topic="/bus/vessels"),
        report("base", 2, 100, 0, station=Station.BASE),
        report("plane", 3, 200, 0, station=Station.AIRCRAFT),
        report("ghost", 4, 300, 0, station=Station.AID_TO_NAVIGATION, extras=[virtual]),
        report("nowhere", 5, 0, 0, latitude_deg=math.nan),
        report("buoy", 300, 400, 0, station=Station.AID_TO_NAVIGATION, speed_m_s=math.nan),
    ]
    outcome = annotated(tmp_path, reports)
    (track,) = outcome.tracks
    assert track.class_name == "waterway_sign"
    assert len(track.keys) < 5
    assert box_at(track, START_MS + 100_000).centre_m[:2] == pytest.approx((400, 0), abs=0.1)
    assert sorted(int(n.split()[2]) for n in outcome.notes if n.startswith("Left")) == [1, 1, 1, 2]
