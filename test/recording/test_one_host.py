"""`reeds record` with real processes, sockets and disks, and the faults of a trip."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from boats import (
    REEDS,
    Anemometer,
    Running,
    counts,
    last_reports,
    read,
    reeds,
    status,
    stored,
    verified,
    wait_for,
    wait_for_more,
    write_rig,
)
from namespaces import Namespace
from ptp_clocks import master_and_follower

from reeds_ros.cli import main
from reeds_ros.log.messages import nanoseconds

pytestmark = pytest.mark.usefixtures("own_network")


def recording(tmp_path, rig, run=None, *more):
    run = run or tmp_path / "trip"
    return Running(tmp_path / "record.log", "record", run, "--config", rig, *more)


def gaps_of(run, topic):
    return [gap for gap in read(run, "/gaps") if gap.topic == topic]


USER = """
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from reeds_ros.lending.middleware import stop_discovery
from reeds_ros.msg import Wind

rclpy.init()
node, winds = rclpy.create_node("user"), []
node.create_subscription(Wind, "/steered/wind", winds.append, qos_profile_sensor_data)
client = node.create_client(ChangeState, "/steered/change_state")
for step in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVATE, None):
    winds.clear()
    while len(winds) < 20 and step != Transition.TRANSITION_ACTIVATE:
        rclpy.spin_once(node)
    if step:
        assert client.wait_for_service(60)
        call = client.call_async(ChangeState.Request(transition=Transition(id=step)))
        rclpy.spin_until_future_complete(node, call)
        assert call.result().success
print(winds[-1].header.frame_id, winds[-1].speed_m_s)
stop_discovery()
rclpy.shutdown()
"""


@pytest.fixture(scope="module")
def eventful(tmp_path_factory, program):
    """A trip in which something else happens to each device, and nothing to `calm`."""
    program("ip")
    folder, cpu = tmp_path_factory.mktemp("eventful"), max(os.sched_getaffinity(0))
    trip, seen = folder / "trip", SimpleNamespace(cpu=cpu)
    with Namespace() as namespace, namespace.entered(), ExitStack() as stack:
        names = ("unplugged", "killed", "steered", "calm")
        masts = {name: stack.enter_context(Anemometer(25)) for name in names}
        devices = {name: mast.device for name, mast in masts.items()}
        devices["steered"] |= {"cpus": [cpu], "priority": 1}
        recorder = stack.enter_context(recording(folder, write_rig(folder, devices)))
        for name in names:
            recorder.wait_to_say(f"{name}: recording")  # so its silence will be noticed
            wait_for(lambda: stored(trip, name, f"/{name}/wind"), name)  # noqa: B023

        masts["unplugged"].plugged_in.clear()
        (victim := recorder.drivers()["killed"]).suspend()
        recorder.wait_to_say("ERROR unplugged: Connection refused")
        seen.sent_s, seen.before = masts["unplugged"].sent_s, len(masts["unplugged"].sent_s)
        masts["unplugged"].plugged_in.set()
        recorder.wait_to_say("ERROR killed: its driver does not answer")
        victim.kill()

        seen.said = subprocess.check_output([sys.executable, "-c", USER], text=True, timeout=120)
        threads = [thread.id for thread in recorder.drivers()["steered"].threads()]
        urgent = [t for t in threads if os.sched_getscheduler(t) == os.SCHED_FIFO]
        seen.urgent_cpus = [os.sched_getaffinity(thread) for thread in urgent]

        recorder.wait_to_say("unplugged: recording", 2)
        wait_for_more(trip, "unplugged", "/unplugged/wind")
        wait_for_more(trip, "killed.2", "/killed/wind")
        assert recorder.stop() == 0
    with verified(trip) as run:
        yield run, seen


def test_a_sensor_that_is_unplugged_comes_back_with_a_gap(eventful):
    run, seen = eventful
    assert run.id == "trip"
    kept = counts(run, "unplugged")
    assert kept == list(range(max(len(kept), seen.before + 1)))
    (gap,) = gaps_of(run, "/unplugged/wind")
    assert gap.estimated
    assert gap.cause.startswith("disconnected")
    assert nanoseconds(gap.end) / 1e9 > seen.sent_s[seen.before - 1] + 0.2
    assert nanoseconds(gap.start) / 1e9 < seen.sent_s[seen.before]


def test_a_driver_that_dies_is_restarted_and_the_others_do_not_notice(eventful):
    run, _ = eventful
    reports = last_reports(run)
    assert [reports[name].values["restarts"] for name in ("killed", "calm")] == ["1", "0"]
    assert float(reports["calm"].values["rate_hz"]) > 0
    assert float(reports["boat"].values["disk_minutes"]) > 0
    assert counts(run, "calm") == list(range(run.streams["/calm/wind"].messages))
    assert gaps_of(run, "/calm/wind") == []
    causes = [gap.cause for gap in gaps_of(run, "/killed/wind")]
    assert causes == ["the driver ended (killed: Killed)"]
    assert run.streams["/diagnostics"].messages > 1


def test_a_user_subscribes_to_a_driver_and_steers_its_lifecycle(eventful):
    run, seen = eventful
    assert seen.urgent_cpus == [{seen.cpu}]
    frame_id, speed_m_s = next(s for s in seen.said.splitlines() if "RTPS" not in s).split()
    assert frame_id == "steered"
    assert round(float(speed_m_s) * 100) in counts(run, "steered")
    assert [gap.cause for gap in gaps_of(run, "/steered/wind")] == ["the driver was deactivated"]


def test_after_kill_9_the_recovered_run_lacks_at_most_the_last_second(tmp_path, capsys):
    trip = tmp_path / "trip"
    with Anemometer() as mast:
        rig = write_rig(tmp_path, {"mast": {**mast.device, "mount": {"xyz_m": [1, 2, 3]}}})
        with recording(tmp_path, rig) as recorder:
            wait_for_more(trip, "mast", "/mast/wind", 100)
            driver = recorder.drivers()["mast"]
            recorder.process.send_signal(signal.SIGSTOP)  # or it might start the driver again
            killed_s = time.time()
            driver.kill()
            wait_for(lambda: not driver.is_running())
            recorder.process.kill()
            recorder.process.wait(60)
        main(["info", str(trip)])
        assert "reeds recover" in capsys.readouterr().err
        assert main(["recover", str(trip)]) == 0
        with verified(trip) as run:
            kept = counts(run, "mast")
            assert kept == list(range(len(kept)))
            assert len(kept) >= sum(sent_s < killed_s - 1 for sent_s in mast.sent_s)
            middle_ns = list(run.stamps("/mast/wind"))[50]
            assert next(run.messages(["/mast/wind"], middle_ns)).stamp_ns == middle_ns
            assert run.calibration.transform("base_link", "mast")[:3, 3].tolist() == [1, 2, 3]

        assert reeds("record", trip, "--config", rig).returncode == 2
        assert reeds("record", trip, "--config", rig, "--resume", "--seconds", 1).returncode == 0
    with verified(trip) as run:
        assert len(counts(run, "mast")) > len(kept)
        assert [gap.cause for gap in gaps_of(run, "/mast/wind")] == ["the host was not recording"]


def test_a_paused_or_closed_terminal_does_not_disturb_the_recording(tmp_path):
    trip, (ours, theirs) = tmp_path / "trip", os.openpty()
    with Anemometer() as mast:
        rig = write_rig(tmp_path, {"mast": mast.device})
        command = [*REEDS, "record", trip, "--config", rig]
        recorder = subprocess.Popen(command, stdout=theirs, stderr=theirs)
        try:
            seen = b""
            while b"minutes of disk left" not in seen or b"mast" not in seen:
                assert select.select([ours], [], [], 120)[0]
                seen += os.read(ours, 4096)
            termios.tcflow(theirs, termios.TCOOFF)
            wait_for_more(trip, "host-boat", "/diagnostics", 3)
            wait_for(lambda: stored(trip, "mast", "/mast/wind"))
            os.kill(int(status(rig)["mast"]["values"]["pid"]), signal.SIGKILL)
            wait_for_more(trip, "mast.2", "/mast/wind")
        finally:
            os.close(ours)
            os.close(theirs)
            recorder.terminate()
            assert recorder.wait(120) == 0
    with verified(trip):
        pass


def test_drivers_close_their_bags_when_their_host_is_killed(tmp_path):
    with Anemometer() as mast, recording(tmp_path, write_rig(tmp_path, {"mast": mast.device})) as r:
        wait_for_more(tmp_path / "trip", "mast", "/mast/wind")
        r.process.send_signal(signal.SIGHUP)
        wait_for_more(tmp_path / "trip", "mast", "/mast/wind", 30)
        r.process.kill()
        wait_for((tmp_path / "trip/bags/mast/content.json").exists)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_filling_disk_gives_a_warning_then_a_clean_stop(tmp_path, small_disk, at_once):
    pid, folder = small_disk
    seen = type(folder)(f"/proc/{pid}/root{folder}")
    inside = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"]
    with Anemometer(200) as mast:
        host = {"reserve_gb": 0.01, "warn_minutes": 0.5}
        rig = write_rig(tmp_path, {"mast": mast.device}, host_settings=host)
        arguments = ("record", folder / "trip", "--config", rig)
        with (
            Running(tmp_path / "record.log", *arguments, prefix=inside) as recorder,
            (seen / "other").open("wb", 0) as other,
        ):
            wait_for_more(seen / "trip", "mast", "/mast/wind")
            assert "nearly full" not in recorder.output
            if not at_once:
                other.write(bytes(36 << 20))
                recorder.wait_to_say("nearly full")
                wait_for_more(seen / "trip", "mast", "/mast/wind")
            before = stored(seen / "trip", "mast", "/mast/wind")
            if at_once:  # and the drivers find out before their host does
                recorder.process.send_signal(signal.SIGSTOP)
            other.write(bytes(64 << 20 if at_once else 5 << 20))
            if at_once:
                wait_for(lambda: not recorder.drivers())
                recorder.process.send_signal(signal.SIGCONT)
            assert recorder.process.wait(120) == 1
    assert f"the disk of {folder} is full" in recorder.output
    assert "Traceback" not in recorder.output
    with verified(seen / "trip") as run:
        assert counts(run, "mast")[:before] == list(range(before))


def test_loss_of_ptp_lock_is_flagged_on_the_data_that_it_touches(tmp_path):
    with Anemometer() as mast, master_and_follower() as (master, follower):
        ptp = {"driver": "ptp", "socket": str(follower.socket), "free_running": True}
        rig = write_rig(tmp_path, {"mast": mast.device, "ptp": {**ptp, "max_offset_s": 1}})
        with recording(tmp_path, rig) as recorder:
            recorder.wait_to_say("OK mast: recording")
            # A loss dates from the last good query, so a lock has to outlast a few.
            wait_for_more(tmp_path / "trip", "ptp", "/ptp/status", 3)
            master.stop()
            lost_ns, said = time.time_ns(), recorder.output.count("mast: the clock is not locked")
            recorder.wait_to_say("mast: the clock is not locked", said + 1)
            back_ns, said = time.time_ns(), recorder.output.count("OK mast: recording")
            master.start()
            recorder.wait_to_say("OK mast: recording", said + 1)
            wait_for_more(tmp_path / "trip", "ptp", "/ptp/status", 3)
            (watcher := recorder.drivers()["ptp"]).suspend()
            unwatched_ns, said = time.time_ns(), recorder.output.count("mast: the clock is not")
            recorder.wait_to_say("mast: the clock is not", said + 1)
            watcher.resume()
    with verified(tmp_path / "trip") as run:
        assert "clock_offset_us" in last_reports(run, lost_ns)["boat"].values
        spans = run.unlocked_spans("/mast/wind")
        flagged = {
            stamp_ns: any(span.start_ns <= stamp_ns <= span.end_ns for span in spans)
            for stamp_ns in run.stamps("/mast/wind")
        }
        assert all(flag for ns, flag in flagged.items() if lost_ns <= ns <= back_ns)
        assert not all(flag for ns, flag in flagged.items() if ns < lost_ns)
        assert not all(flag for ns, flag in flagged.items() if ns > back_ns)
        assert all(flag for ns, flag in flagged.items() if 0 < ns - unwatched_ns - 10**9 < 10**9)
        assert {status.locked for status in read(run, "/ptp/status")} == {True, False}


def test_the_middleware_s_complaints_stay_out_of_json(tmp_path):
    (profile := tmp_path / "profile.xml").write_text("<profiles><nonsense/></profiles>")
    rig = write_rig(tmp_path, {"mast": {"driver": "airmar", "tcp": "127.0.0.1:9"}})
    environment = os.environ | {"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)}
    done = reeds(
        "rig", "status", "--config", rig, "--json", "--timeout", 0.1, environment=environment
    )
    assert "nonsense" in done.stderr
    assert json.loads(done.stdout)["reports"][0]["level"] == "stale"


def test_a_device_that_never_answers_is_named_and_the_run_is_whole(tmp_path):
    rig = write_rig(tmp_path, {"mast": {"driver": "airmar", "serial": "no-such-port"}})
    script = 'mount -t tmpfs own /dev/shm && "$@"; code=$?; ls /dev/shm >"$0"; exit $code'
    apart = ["unshare", "--mount", "sh", "-c", script, tmp_path / "left"]
    command = [*apart, *REEDS, "record", tmp_path / "trip", "--config", rig, "--seconds", "0.1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1
    assert not re.search(r"fastrtps_[0-9a-f]{8}", (tmp_path / "left").read_text())
    assert "mast gave no data" in done.stderr
    assert "no-such-port" in done.stderr
    with verified(tmp_path / "trip") as run:
        assert len(gaps_of(run, "/mast/wind")) == 1


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--host", "boot"], 2, "has no host 'boot'; did you mean 'boat'?"),
        (["--standby"], 1, "there is no such folder"),
    ],
)
def test_a_wrong_start_leaves_nothing(tmp_path, capsys, words, code, message):
    rig = write_rig(tmp_path, {"mast": {"driver": "airmar", "serial": "port"}})
    assert main(["record", str(tmp_path / "trip"), "--config", str(rig), *words]) == code
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [rig]


def test_nor_does_a_start_without_a_device_s_disk(tmp_path):
    rig = write_rig(tmp_path, {"mast": {"driver": "airmar", "serial": "port", "disk": "/no/such"}})
    done = reeds("record", tmp_path / "trip", "--config", rig)
    assert (done.returncode, "is its disk mounted?" in done.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == [rig]
