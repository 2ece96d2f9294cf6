import json
import os
import shutil
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest
from log_fixtures import calibration, flip, reeds, truth, write_run
from recorded_runs import begin, files, fresh_copy, notes, record, whole

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.log.offload import offload
from reeds_ros.log.run_writer import add_calibration, add_truth

HOSTS = {"hosts": ["port", "mast"]}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def parts(tmp_path):
    """Two hosts' parts. One has a bag on a second disk. Neither may change."""
    boat = tmp_path / "boat"
    port, mast = begin(boat / "port", "port", **HOSTS), begin(boat / "mast", "mast", **HOSTS)
    record(port, count=10, disk=boat).close()
    notes(port, "port", "radar", size=100)
    notes(mast, "mast", "imu")
    add_truth(port, truth())
    (port / "log book.txt").write_text("calm")
    return port, mast


def merged(parts, tmp_path):
    for part in parts:
        shutil.copytree(part, tmp_path / "merged", dirs_exist_ok=True)
    return files(tmp_path / "merged")


def resolved(dest, tmp_path):
    shutil.rmtree(tmp_path / "resolved", ignore_errors=True)
    return files(shutil.copytree(dest, tmp_path / "resolved"))


def test_parts_make_one_run_together_or_one_by_one(parts, tmp_path, capsys):
    before = files(tmp_path / "boat")
    code, out, _ = reeds(capsys, "offload", *parts, tmp_path / "a", "--json")
    assert (code, json.loads(out)["revision"]) == (0, whole(tmp_path / "a").revision)
    code, out, _ = reeds(capsys, "offload", parts[1], tmp_path / "b")
    assert (code, "the part of the host port is missing" in out) == (0, True)
    assert "has all its parts" in reeds(capsys, "offload", parts[0], tmp_path / "b")[1]
    assert files(tmp_path / "a") == files(tmp_path / "b") == merged(parts, tmp_path)
    assert files(tmp_path / "boat") == before
    assert not (tmp_path / "a/bags/bow").is_symlink()


def test_later_versions_come_along_and_no_bag_is_copied_again(tmp_path):
    source, shares = write_run(tmp_path / "run"), []
    offload([source], tmp_path / "copy", progress=shares.append)
    assert shares == sorted(shares)
    assert shares[0] < 0.5 < 0.99 < shares[-1] <= 1
    add_truth(source, truth(5.0))
    add_calibration(source, calibration(FrameFormat(8, 8)))
    added = sum(path.stat().st_size for path in source.glob("*/0002/*"))
    assert offload([source], tmp_path / "copy").copied_bytes == added
    assert files(tmp_path / "copy") == files(source)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("spread", [False, True])
def test_an_offload_cut_short_at_any_step_is_not_whole_and_resumes(tmp_path, monkeypatch, spread):
    source, out, left = begin(tmp_path / "source"), tmp_path / "out", [0]
    notes(source, "port", "radar", count=3, size=200)
    notes(source, "port", "imu", count=1)
    add_truth(source, truth())
    disks, total = [out / "disk"] * spread, sum(map(len, files(source).values()))

    def failing(call):
        def wrapped(*arguments, **options):
            left[0] -= 1
            if left[0] == 0:
                raise Killed
            return call(*arguments, **options)

        return wrapped

    for name in ("rename", "replace", "mkdir", "symlink"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for step in range(1, 200):
        shutil.rmtree(out, ignore_errors=True)
        (out / "disk").mkdir(parents=True)
        left[0] = step
        try:
            offload([source], out / "run", disks)
            break
        except Killed:
            done = sum(p.stat().st_size for p in out.rglob("segment_*.mcap"))
        with pytest.raises(DataError):
            open_run(out / "run")
        assert offload([source], out / "run", disks).copied_bytes <= total - done
        assert resolved(out / "run", tmp_path) == files(source), step
    assert 20 < step < 199


STALLING = """
import os, sys, time
from reeds_ros.cli import main

def sendfile(out, source, *_, send=os.sendfile):
    if os.readlink(f"/proc/self/fd/{source}").endswith("radar/segment_1.mcap"):
        send(out, source, None, 100)
        print("half way", flush=True)
        time.sleep(600)
    return send(out, source, *_)

os.sendfile = sendfile
main(sys.argv[1:])
"""


def test_kill_9_in_mid_file(parts, tmp_path, capsys):
    words = ["offload", *parts, tmp_path / "run"]
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, *words], stdout=subprocess.PIPE
    ) as child:
        try:
            assert child.stdout.readline() == b"half way\n"
            assert "another offload is writing here" in reeds(capsys, *words)[2]
        finally:
            child.send_signal(signal.SIGKILL)
    assert "run its `reeds offload` again" in reeds(capsys, "verify", tmp_path / "run")[2]
    inode = (tmp_path / "run/bags/.radar.offloading/segment_0.mcap").stat().st_ino
    assert reeds(capsys, *words)[0] == 0
    assert (tmp_path / "run/bags/radar/segment_0.mcap").stat().st_ino == inode
    assert files(tmp_path / "run") == merged(parts, tmp_path)


@pytest.mark.parametrize("name", ["segment_1.mcap", "metadata.yaml", "checkpoints.txt"])
def test_a_damaged_copy_is_found_and_only_that_file_is_copied_again(parts, tmp_path, name):
    offload(parts, tmp_path / "run")
    flip(victim := tmp_path / "run/bags/bow" / name, 300)
    assert offload(parts, tmp_path / "run").copied_bytes == victim.stat().st_size
    whole(tmp_path / "run")


def test_a_disk_that_garbles_what_it_is_given_fails_the_offload(parts, tmp_path, monkeypatch):
    def garbling(out, source, offset, size, send=os.sendfile):
        if (count := send(out, source, offset, size)) > 20_000:
            os.pwrite(out, b"oops", 15_000)
        return count

    monkeypatch.setattr(os, "sendfile", garbling)
    done = offload(parts, tmp_path / "run")
    assert ["may be failing" in str(fault) for fault in done.faults] == [True]
    assert sorted(done.bags) == ["imu", "radar"]
    assert not (tmp_path / "run/bags/bow").exists()


def test_a_damaged_source_is_named_and_offloads_once_recovered(parts, tmp_path, capsys):
    flip(parts[0] / "bags/bow/segment_0.mcap", 15_000)
    code, _, err = reeds(capsys, "offload", *parts, tmp_path / "run")
    assert (code, f"{parts[0]}/bags/bow/segment_0.mcap, byte" in err) == (1, True)
    assert reeds(capsys, "recover", parts[0])[0] == 0
    assert reeds(capsys, "offload", *parts, tmp_path / "run")[0] == 0
    assert files(tmp_path / "run") == merged(parts, tmp_path)
    assert list(tmp_path.glob("run/bags/bow/set_aside/*"))


def other_run(port, mast):
    shutil.rmtree(mast)
    begin(mast, "mast", run_id="other", **HOSTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (other_run, "only the parts of one run merge"),
        (lambda port, mast: notes(mast, "mast", "radar"), "radar/content.json differ"),
        (lambda port, mast: add_truth(mast, truth(1.0)), "truth/0001 differ"),
        (lambda port, mast: (mast / "log book.txt").write_text("gale"), "book.txt differ"),
        (lambda port, mast: record(mast, "mast", count=1).abandon(), "run `reeds recover"),
        (lambda port, mast: shutil.rmtree(mast / "bags/imu"), "imu: the bag is missing"),
        (lambda port, mast: (mast / "run.yaml").unlink(), "is not a run"),
        (lambda port, mast: (mast / "loop").symlink_to(mast), "above itself"),
    ],
)
def test_what_cannot_merge_is_refused_before_anything_is_written(
    parts, tmp_path, capsys, change, message
):
    change(*parts)
    code, _, err = reeds(capsys, "offload", *parts, tmp_path / "run")
    assert (code > 0, message in err, (tmp_path / "run").exists()) == (True, True, False), err
    offload(parts[:1], tmp_path / "run")
    before = files(tmp_path / "run")
    code, _, err = reeds(capsys, "offload", parts[1], tmp_path / "run")
    assert (code > 0, message in err, files(tmp_path / "run")) == (True, True, before), err


def test_the_source_and_other_folders_are_no_destination(parts, tmp_path, capsys):
    linked = fresh_copy(parts[0], tmp_path / "linked")
    before = files(tmp_path)
    for words, message in [
        ([parts[0]], "is in the source"),
        ([parts[0] / "copy"], "is in the source"),
        ([tmp_path], "is inside"),
        ([tmp_path / "boat/trip.bags"], "is not a run"),
        ([linked], "links to the source"),
        ([tmp_path / "run", "--disk", tmp_path / "absent"], "is that disk mounted"),
    ]:
        code, _, err = reeds(capsys, "offload", parts[0], *words)
        assert (code, message in err) == (2, True), err
    assert files(tmp_path) == before


def test_too_little_space_is_refused_up_front(parts, tmp_path, capsys, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    code, _, err = reeds(capsys, "offload", *parts, tmp_path / "run")
    assert (code, "too little space" in err, (tmp_path / "run").exists()) == (1, True, False)


def test_an_unfinished_copy_goes_on_after_its_disk_was_linked_anew(parts, tmp_path, monkeypatch):
    run, disk = tmp_path / "run", tmp_path / "disk"
    disk.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr("reeds_ros.log.offload.verify_bag", Mock(side_effect=Killed))
        with pytest.raises(Killed):
            offload(parts, run, [disk])
    disk = disk.rename(tmp_path / "elsewhere")
    with pytest.raises(DataError, match="Mount that disk"):
        offload(parts, run, [disk])
    for bag in disk.glob("trip.bags/*"):
        (run / "bags" / bag.name).symlink_to(bag)
    assert offload(parts, run, [disk]).faults == []
    assert resolved(run, tmp_path) == merged(parts, tmp_path)


def test_a_run_spread_over_disks_survives_one_being_mounted_elsewhere(parts, tmp_path, capsys):
    run, disk = tmp_path / "run", tmp_path / "disk"
    disk.mkdir()
    words = ["offload", *parts, run, "--disk", disk, "--json"]
    homes = json.loads(reeds(capsys, *words)[1])["bags"]
    assert homes == {
        "bow": f"{run}/bags/bow",
        "imu": f"{disk}/trip.bags/imu",
        "radar": f"{disk}/trip.bags/radar",
    }
    revision = whole(run).revision
    words[-2] = disk.rename(tmp_path / "elsewhere")
    for command in (words, ["info", run]):
        code, _, err = reeds(capsys, *command)
        assert (code, "Mount that disk" in err) == (1, True)
    relink = err.partition("run: ")[2].replace("MOUNT", str(words[-2]))
    subprocess.run(["sh", "-c", relink], check=True)
    assert whole(run).revision == revision
    assert json.loads(reeds(capsys, *words)[1])["copied_bytes"] == 0
