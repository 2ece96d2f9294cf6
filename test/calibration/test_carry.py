"""`reeds calibrate carry`, and a rig file that names a calibration."""

import json
import shutil
from dataclasses import fields, replace

import numpy as np
import pytest
import yaml

from reeds_ros.calibration.findings import read_findings
from reeds_ros.cli.dispatch import main
from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.rig_file import parse_rig, read_rig
from reeds_ros.drivers.settings import Mount
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.vignette import TERMS, Vignette
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.log.run_files import calibration_text
from reeds_ros.log.run_writer import add_calibration, create_run
from reeds_ros.log.versions import versions
from reeds_ros.recording.doctor import examine

POINT = "geometry_msgs/msg/PointStamped"
IMAGE = "/bow/image"


def link(parent, child, x_m, yaw_deg=0):
    mount = Mount(xyz_m=(x_m, 0, 1), rpy_deg=(0, 0, yaw_deg))
    return Transform(parent, child, mount.base_from_device())


def camera(focal_px, size=(64, 48), frame="bow_optical"):
    return Camera.pinhole(frame, size, (focal_px, focal_px), (31.5, 23.5))


OPTICAL = link("bow", "bow_optical", 0, 90)
DRAWN = Calibration(
    {IMAGE: camera(50)}, [link("base_link", "bow", 1), OPTICAL, link("base_link", "radar", 2)]
)
FOUND = Calibration(
    {IMAGE: camera(52), "/gone/image": camera(9, frame="gone")},
    [
        link("base_link", "bow", 1.1, 3),
        OPTICAL,
        link("base_link", "imu", 3),
        link("base_link", "gone", 4),
    ],
    time_offsets_ns={IMAGE: 7_000, "/gone/image": 1},
    vignettes={IMAGE: Vignette((-0.2,) * len(TERMS))},
)


def make(path, *calibrations, rig="skiff"):
    with create_run(path, calibration=DRAWN, rig_name=rig, run_id=path.name) as writer:
        pixels = np.zeros((48, 64), np.uint16)
        writer.camera(IMAGE, FrameFormat(64, 48, bit_depth=10)).write(10**9, pixels)
        for name in ("radar", "imu"):
            point = message_class("geometry_msgs/msg/Point")(0.0, 0.0, 0.0)
            data = serialize(message_class(POINT)(header_message(10**9, name), point))
            writer.bag(name).write(f"/{name}/data", POINT, 10**9, data)
    for each in calibrations:
        add_calibration(path, each)
    return path


def carried(source, target, *options):
    assert main(["calibrate", "carry", str(source), str(target), *options]) == 0
    with open_run(target) as run:
        return run.calibration


def test_all_that_the_runs_share_is_carried_and_the_rest_is_listed(tmp_path, capsys):
    got = carried(make(tmp_path / "trial", FOUND), trip := make(tmp_path / "trip"), "--json")
    for name in {each.name for each in fields(Calibration)} - {"transforms"}:
        assert getattr(got, name) == {IMAGE: getattr(FOUND, name)[IMAGE]}
    for frame, origin in (("bow_optical", FOUND), ("imu", FOUND), ("radar", DRAWN)):
        assert np.array_equal(
            got.transform("base_link", frame), origin.transform("base_link", frame)
        )
    assert got.transform("base_link", "gone") is None
    findings = read_findings(trip / "calibration/0002")
    assert (findings.method, findings.run) == ("carry", "trial")
    assert {topic: ([*each.taken], [*each.kept]) for topic, each in findings.sensors.items()} == {
        IMAGE: (["lens", "time offset", "vignette", "mount"], []),
        "/imu/data": (["mount"], []),
        "/radar/data": ([], ["mount"]),
    }
    assert json.loads(capsys.readouterr().out)["written"] == str(trip / "calibration/0002")


def test_a_named_version_is_carried_even_out_of_its_run(tmp_path):
    trial = make(tmp_path / "trial", FOUND, DRAWN)
    assert carried(trial, make(tmp_path / "a")).cameras[IMAGE] == camera(50)
    assert carried(trial / "calibration/0002", make(tmp_path / "b")).cameras[IMAGE] == camera(52)
    shutil.copytree(trial / "calibration/0002", tmp_path / "may")
    assert carried(tmp_path / "may", make(tmp_path / "c")).cameras[IMAGE] == camera(52)


def test_what_was_never_calibrated_does_not_undo_a_calibration(tmp_path, capsys):
    carried(make(tmp_path / "trial", FOUND), trip := make(tmp_path / "trip"))
    assert "Took the mount: moved by 10.0 cm and turned by 3.00°" in capsys.readouterr().out
    bare = make(tmp_path / "bare", replace(DRAWN, cameras={IMAGE: camera(0)}))
    assert main(["calibrate", "carry", str(bare), str(trip)]) == 2
    assert "FROM comes first" in capsys.readouterr().err
    assert carried(bare / "calibration/0002", trip).cameras[IMAGE] == camera(52)


def test_a_pose_is_carried_between_trees_of_different_shapes(tmp_path):
    flat = Calibration(transforms=[link("base_link", "bow_optical", 5, 80)])
    got = carried(make(tmp_path / "trial", flat), make(tmp_path / "trip"))
    assert got.transform("base_link", "bow_optical") == pytest.approx(
        flat.transforms[0].parent_from_child
    )
    assert {each.child for each in got.transforms} == {"bow", "bow_optical", "radar"}


@pytest.mark.parametrize(
    ("source", "own", "rig", "words"),
    [
        (FOUND, DRAWN, "barge", "of the rig 'barge', not of 'skiff'"),
        (Calibration({IMAGE: camera(9, (32, 24))}), DRAWN, "skiff", "32x24 in the frame"),
        (Calibration({IMAGE: camera(9, (32, 24))}), Calibration(), "skiff", "but 64x48 here"),
        (Calibration({IMAGE: camera(9, frame="aft")}), DRAWN, "skiff", "in the frame aft"),
        (Calibration(transforms=FOUND.transforms[-1:]), DRAWN, "skiff", "none of the topics"),
    ],
)
def test_another_rigs_calibration_is_refused(tmp_path, capsys, source, own, rig, words):
    trial, trip = make(tmp_path / "trial", source, rig=rig), make(tmp_path / "trip", own)
    assert main(["calibrate", "carry", str(trial), str(trip)]) == 2
    assert words in capsys.readouterr().err
    assert len(versions(trip / "calibration")) == 2


def rig_file(folder, calibration, hosts=("aft",), **top):
    def device(x_m, **settings):
        return {"host": hosts[0], "mount": {"xyz_m": [x_m, 0, 1]}, **settings}

    devices = {
        "imu": device(0.5, driver="topics", topics=["/imu/data"]),
        "mast": device(2, driver="topics", topics=["/mast/data"], host=hosts[-1]),
    }
    content = {"name": "skiff", "hosts": dict.fromkeys(hosts), "devices": devices, **top}
    (path := folder / "rig.yaml").write_text(yaml.safe_dump(content | {"calibration": calibration}))
    return path


def test_a_rig_begins_with_the_calibration_that_it_names(tmp_path):
    make(tmp_path / "trial", replace(FOUND, time_offsets_ns={"/imu/data": 5, IMAGE: 6}))
    rig = read_rig(rig_file(tmp_path, "trial"))
    got = rig.calibration()
    assert [got.transform("base_link", name)[0, 3] for name in ("imu", "mast")] == [3, 2]
    assert (got.time_offsets_ns, got.cameras) == ({"/imu/data": 5}, {})
    assert rig.description()["calibration"]["path"] == str(tmp_path / "trial/calibration/0002")
    # Another host has only a copy of the version, and a driver's process needs none.
    shutil.copytree(tmp_path / "trial/calibration/0002", tmp_path / "other/may")
    other = read_rig(rig_file(tmp_path / "other", "may", hosts=("aft", "fore")))
    assert calibration_text(other.calibration()) == calibration_text(got)
    assert [*parse_rig(rig.text, tmp_path / "other/rig.yaml", only="imu").devices] == ["imu"]


@pytest.mark.parametrize(
    ("path", "top", "words"),
    [
        ("tiral", {}, "there is no such folder"),
        ("trial/bags", {}, "neither a run nor a version"),
        ("trial", {"name": "barge"}, "not of 'barge'"),
        ("trial", {"hosts": ("aft", "fore")}, "name the version, here .*0002"),
        ("trial/calibration/0001", {}, "corrupt or was changed"),
    ],
)
def test_a_rigs_faulty_calibration_is_named_with_its_line(tmp_path, path, top, words):
    make(tmp_path / "trial", FOUND)
    with (tmp_path / "trial/calibration/0001/calibration.yaml").open("a") as file:
        file.write("\n")
    with pytest.raises(DataError, match=f"line 1, key calibration: .*{words}"):
        read_rig(rig_file(tmp_path, path, **top))


@pytest.mark.parametrize(
    ("places_m", "warned"),
    [({"imu": 3, "mast": 2}, None), ({"imu": 3}, "mast"), ({"imu": 0.5, "mast": 2}, "imu, mast")],
)
def test_the_doctor_warns_only_of_the_placeholders_that_remain(tmp_path, places_m, warned):
    links = [link("base_link", *each) for each in places_m.items()]
    make(tmp_path / "trial", Calibration(transforms=links))
    rig = read_rig(rig_file(tmp_path, "trial", placeholder_mounts=True))
    found = examine(rig, "aft", tmp_path / "run", minutes=0.01, probe_topics=lambda *_: [])
    said = {each.name: each.finding for each in found if each.subject == "rig"}
    assert said.get("mounts") == (warned and f"the positions of {warned} are placeholders")
    assert rig.source.hash[:12] in said["calibration"]
