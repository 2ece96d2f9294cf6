import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from log_fixtures import TOPIC, calibration, reeds, stamp_ns
from recorded_runs import begin, files, notes, record, whole

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.parts import bag_folders, new_bag_folder
from reeds_ros.log.transcode import transcode

BOTH = {"hosts": ["port", "mast"], "roles": {"imu": "/imu/notes"}}


def test_parts_merge_by_plain_copying_and_verify_names_the_missing_one(tmp_path, capsys):
    port, mast = begin(tmp_path / "a", "port", **BOTH), begin(tmp_path / "b", "mast", **BOTH)
    notes(port, "port", "radar")
    notes(mast, "mast", "imu")
    assert open_run(port).missing_hosts == ["mast"]
    assert "Missing parts  mast" in reeds(capsys, "info", port)[1]
    code, _, err = reeds(capsys, "verify", port)
    assert (code, len(err.splitlines())) == (1, 1)
    assert "the part of the host mast is missing" in err
    ours, theirs = files(port), files(mast)
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
    shutil.copytree(mast, port, dirs_exist_ok=True)
    assert list(whole(port).streams) == ["/imu/notes", "/radar/notes"]


def test_verify_names_a_missing_bag_and_an_absent_disk_and_checks_the_rest(tmp_path, capsys):
    run, disk = begin(tmp_path / "my run", roles={"imu": "/imu/notes"}), tmp_path / "disk"
    disk.mkdir()
    shutil.rmtree(notes(run, "port", "imu"))
    assert notes(run, "port", "radar", disk=disk) == disk / "trip.bags/radar"
    (notes(run, "port", "wind") / "metadata.yaml").write_text("")
    disk.rename(tmp_path / "elsewhere")
    code, _, err = reeds(capsys, "verify", run)
    imu, radar, wind = err.splitlines()
    assert code == 1
    assert "bags/imu: the bag is missing from the part of port" in imu
    assert f"it lies on another disk, at {disk}/trip.bags/radar. Mount that disk" in radar
    assert "wind/metadata.yaml" in wind
    assert reeds(capsys, "recover", run)[0] == 1
    assert not (run / "bags/imu").exists()
    command = radar.partition("run: ")[2].replace("MOUNT", str(tmp_path / "elsewhere"))
    subprocess.run(["sh", "-c", command], check=True)
    assert "radar" not in reeds(capsys, "verify", run)[2]


def test_hosts_that_begin_at_once_in_one_folder_make_one_run(tmp_path):
    hosts = [f"host{number}" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda host: begin(tmp_path / "run", host, hosts=hosts), hosts))
        folders = list(pool.map(lambda h: new_bag_folder(tmp_path / "run", h, "x"), hosts * 2))
    for folder in folders:
        BagWriter(folder).close()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    names = [path.name for path in bag_folders(tmp_path / "run", "x")]
    assert names == ["x", *(f"x.{number}" for number in range(2, 13))]
    assert whole(tmp_path / "run").missing_hosts == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "already has the part of port"),
        ({"run_id": "other", "resume": True}, "holds the run 'trip', not 'other'"),
        ({"hosts": ["port", "mast"], "resume": True}, "differs in hosts"),
        ({"calibration": calibration(FrameFormat(8, 8)), "resume": True}, "differs in calibration"),
    ],
)
def test_another_run_or_rig_is_not_joined(tmp_path, changes, message):
    before = files(begin(tmp_path / "run"))
    with pytest.raises(UsageError, match=message):
        begin(tmp_path / "run", **changes)
    assert files(tmp_path / "run") == before


def test_a_folder_that_is_no_run_and_a_disk_that_is_not_there_are_refused(tmp_path):
    with pytest.raises(UsageError, match="already exists"):
        begin(tmp_path)
    with pytest.raises(UsageError, match="is that disk mounted"):
        new_bag_folder(begin(tmp_path / "run"), "port", "bow", tmp_path / "absent")


def test_a_resumed_part_keeps_each_of_its_settings(tmp_path):
    for gain in (1, 1, 2):
        begin(tmp_path / "run", description={"gain": gain}, resume=True)
    kept = {p.name: yaml.safe_load(p.read_text()) for p in tmp_path.glob("run/parts/port/*.yaml")}
    assert kept == {"settings.yaml": {"gain": 1}, "settings.2.yaml": {"gain": 2}}


def test_a_stream_goes_on_through_restarts_and_empty_bags(tmp_path, capsys):
    run = begin(tmp_path / "run")
    record(run, count=0).close()
    record(run, count=10, codec="hevc").close()
    notes(run, "port", "imu", count=3)
    notes(run, "port", "imu", count=0)
    notes(run, "port", "imu", count=4, first=20)
    transcode(whole(run), tmp_path / "copy", "bitplane")
    for opened in (whole(run), whole(tmp_path / "copy")):
        assert opened.revision == open_run(run).revision
        assert list(opened.stamps("/imu/notes")) == [*map(stamp_ns, (0, 1, 2, 20, 21, 22, 23))]
        assert [frame.sequence for frame, _ in opened.frames(TOPIC, stamp_ns(6))] == [6, 9]
    streams = json.loads(reeds(capsys, "info", run, "--json")[1])["streams"]
    assert (streams["/imu/notes"]["messages"], streams[TOPIC]["frames"]["codec"]) == (7, "hevc")
    shutil.rmtree(run / "bags/imu.3")
    with pytest.raises(DataError, match=r"imu\.3: the bag is missing"):
        open_run(run)
