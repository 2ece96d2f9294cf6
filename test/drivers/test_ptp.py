import json
import math
import re
import signal
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import Listener, poll_until
from namespaces import Namespace
from ptp_clocks import Ptp4l, master_and_follower

from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.ptp import Ptp, PtpSettings
from reeds_ros.drivers.sink import ClockSource
from reeds_ros.sensors.pmc import NO_ANSWER, read_status

EXAMPLES = Path(__file__).parents[2] / "config" / "ptp"
NOW_NS = 1_700_000_000 * 10**9
# Software stamps on a busy machine can be far off.
LENIENT = {"free_running": True, "max_offset_s": 0.1}


def watcher(**keys):
    return Ptp("ptp", PtpSettings(**keys), Listener(), Context())


def latest(driver):
    return driver.sink.clocks[-1][1]


def answer(states=("SLAVE",), offset=200, ingress=NOW_NS, tai=0, stamps="HARDWARE", other="true"):
    """Simulated, for what only hardware or a steered clock would say."""
    blocks = [{"portState": state, "logSyncInterval": -3} for state in states]
    blocks += [
        {"portState": states[0], "timestamping": stamps},
        {"master_offset": offset, "ingress_time": ingress, "gmPresent": other, "gmIdentity": "a.b"},
        {"currentUtcOffset": 37, "ptpTimescale": tai},
    ]
    return "".join(
        "\tid seq 0 RESPONSE MANAGEMENT SET \n"
        + "".join(f"\t\t{k} {v}\n" for k, v in block.items())
        for block in blocks
    ).encode()


@pytest.mark.parametrize("name", ["following", "grandmaster", "master_lost"])
def test_each_capture_gives_its_expected_values(captures, name):
    path = captures / "ptp" / f"pmc_{name}.txt"
    expected, status = (
        json.loads(path.with_suffix(".expected.json").read_text()),
        read_status(path.read_text()),
    )
    assert (status.state, status.grandmaster) == (expected["portState"], expected["gmIdentity"])
    assert status.offset_ns == int(expected["master_offset"])
    assert status.ingress_ns == int(expected["ingress_time"])
    assert status.has_other_master == (expected["gmPresent"] == "true")
    assert str(status.path_delay_ns) == expected.get("meanPathDelay", "None")
    assert status.ptp_minus_utc_s == {"0": 0, None: None}[expected.get("ptpTimescale")]


@pytest.mark.parametrize(
    ("name", "keys", "locked"),
    [
        ("following", {}, False),
        ("following", {"free_running": True}, True),
        ("master_lost", {"free_running": True, "grandmaster": True}, False),
        ("grandmaster", {}, False),
        ("grandmaster", {"grandmaster": True}, True),
    ],
)
def test_the_captures_are_judged(captures, name, keys, locked):
    driver = watcher(**keys)
    driver.feed((captures / "ptp" / f"pmc_{name}.txt").read_bytes(), 1_798_194_773 * 10**9)
    (message,) = driver.sink.messages["/ptp/status"]
    assert (message.source, message.locked, latest(driver).locked) == (1, locked, locked)
    assert math.isnan(message.offset_s) == (not locked and name != "following")
    assert any(check.fix for check in driver.checks()) != locked


@pytest.mark.parametrize(
    ("said", "cause", "ptp_minus_utc_s"),
    [
        ({}, None, 0),
        ({"states": ("MASTER", "FAULTY", "SLAVE")}, None, 0),
        ({"tai": 1, "ingress": NOW_NS + 37 * 10**9}, None, 37),
        ({"tai": 1, "stamps": "SOFTWARE"}, None, 37),
        ({"tai": 1}, "the system clock is +37.0 s", 37),
        ({"ingress": NOW_NS + 10**9}, "the system clock is -1.0 s", 0),
        ({"offset": -2_000_000}, "-0.002000 s from its master", 0),
        ({"ingress": 0}, "not yet steered", 0),
        ({"states": ("MASTER", "MASTER"), "other": "false"}, "made itself the grandmaster", None),
        ({"states": ("FAULTY",)}, "no master", None),
    ],
)
def test_a_clock_is_locked_only_if_the_system_clock_follows(said, cause, ptp_minus_utc_s):
    driver = watcher()
    driver.feed(answer(**said), NOW_NS)
    assert (latest(driver).locked, latest(driver).ptp_minus_utc_s) == (not cause, ptp_minus_utc_s)
    assert (cause or "") in latest(driver).extras.get("cause", "")


def test_a_loss_dates_from_the_last_sync_and_keeps_the_masters_timescale():
    driver, last_sync_ns = watcher(), NOW_NS + 400 * 10**6
    driver.feed(answer(), NOW_NS)
    for half_seconds in (1, 2):
        driver.feed(answer(ingress=last_sync_ns), NOW_NS + half_seconds * 500 * 10**6)
    driver.feed(answer(("LISTENING",), ingress=0, tai=1), NOW_NS + 1500 * 10**6)
    assert [clock.locked for _, clock in driver.sink.clocks] == [True, True, True, False]
    assert (driver.sink.clocks[-1][0], latest(driver).ptp_minus_utc_s) == (last_sync_ns, 0)


WORDS = st.sampled_from(
    [b"", b"nan", b"-1", b"9" * 60, b"-" + b"9" * 60, b"\n", b"\xff", b"MASTER"]
)


@given(st.dictionaries(st.integers(0, 70), WORDS | st.binary(max_size=5)), st.integers(0, 600))
def test_any_answer_is_stored_or_counted(changes, kept):
    words = re.split(rb"(\s+)", answer(tai=1))
    data = b"".join(changes.get(index, word) for index, word in enumerate(words))
    driver = watcher()
    driver.feed(data, NOW_NS)
    driver.feed(data[:kept], NOW_NS)
    assert len(driver.sink.messages["/ptp/status"]) + driver.sink.rejected[NO_ANSWER] == 2


def test_with_no_daemon_the_clock_is_unlocked_and_connecting_fails(program, tmp_path):
    program("pmc")
    driver = watcher(socket=tmp_path / "none")
    with pytest.raises(LinkError, match="no ptp4l at"):
        driver.connect()
    assert (latest(driver).source, latest(driver).locked) == (ClockSource.PTP, False)


def test_a_real_follower_locks_loses_its_master_and_finds_it_again(program):
    program("pmc")
    with master_and_follower(domain=3) as (master, follower):
        driver = watcher(socket=follower.socket, domain=3, **LENIENT)
        driver.connect()
        poll_until(driver, lambda: latest(driver).locked)
        assert (latest(driver).state, latest(driver).ptp_minus_utc_s) == ("UNCALIBRATED", 0)

        leader = watcher(socket=master.socket, domain=3, grandmaster=True)
        leader.connect()
        assert (latest(leader).locked, latest(leader).state) == (True, "MASTER")
        assert latest(leader).extras["grandmaster"] == latest(driver).extras["grandmaster"]

        master.stop()
        stopped_ns = time.time_ns()
        poll_until(driver, lambda: latest(driver).state == "LISTENING")
        assert not latest(driver).locked
        assert driver.sink.clocks[-1][0] <= stopped_ns
        master.start()
        poll_until(driver, lambda: latest(driver).locked)

        with pytest.raises(LinkError, match="does not answer in domain 0"):
            watcher(socket=follower.socket).connect()
        follower.process.send_signal(signal.SIGSTOP)
        with pytest.raises(LinkError, match="does not answer"):
            poll_until(driver, lambda: False)
        assert not latest(driver).locked
        follower.stop()
        with pytest.raises(LinkError, match="Connection refused"):
            driver.connect()
    assert len(driver.sink.messages["/ptp/status"]) > 4


@pytest.mark.parametrize(("role", "follows"), [("follower", True), ("grandmaster", False)])
def test_ptp4l_runs_each_example(program, role, follows):
    """With software stamps, and the follower as a boundary clock behind a master."""
    program("pmc")
    with Namespace() as host, Namespace() as switch:
        for number in (0, 1):
            host.join(f"eth{number}", switch, f"port{number}")
            host.ip(f"address add 10.77.{number}.2/24 dev eth{number}")
        switch.ip("address add 10.77.0.1/24 dev port0")
        with (
            Ptp4l(switch, "port0", master=follows),
            Ptp4l(host, None, config=EXAMPLES / f"{role}.conf") as daemon,
        ):
            driver = watcher(socket=daemon.socket, grandmaster=not follows, **LENIENT)
            driver.connect()
            poll_until(driver, lambda: latest(driver).locked)
    assert latest(driver).state == ("UNCALIBRATED" if follows else "MASTER")
