import hashlib
import json
import math
import time
from collections import Counter
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import Listener, poll_until
from namespaces import Namespace
from ranging import (
    DISCOVERY,
    SPOKE_NS,
    START_NS,
    MockRadar,
    beacon,
    captured,
    groups,
    spokes,
    state_report,
)

from reeds_ros.drivers import halo as halo_driver
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.halo import Halo, HaloSettings
from reeds_ros.drivers.halo_control import Control
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors import halo

SPOKES, REPORTS, SCAN, PICTURE = (f"/radar/{n}" for n in ("spokes", "reports", "scan", "picture"))
CAPTURES = ["halo20_all_ranges", "halo24_dual_range", "halo3_lossy_start_stop"]
TRAFFIC = [spokes(index) for index in range(400)]
A, B = groups(10), groups(20)
BEACON = beacon("1234", [A, B])
TRANSMIT, STANDBY = "01c101", "01c100"


class Watching(Listener):
    """Subscribes only to some topics."""

    def __init__(self, *topics):
        super().__init__()
        self.topics = topics

    def show(self, output, make):
        if output.topic in self.topics:
            super().show(output, make)


def radar(*watched, probing=False, **keys):
    sink, settings = Watching(*watched), Halo.Settings(**{"interface": "127.0.0.1", **keys})
    return Halo("radar", settings, sink, Context(probing=probing)), sink


def fed(traffic, *watched):
    driver, sink = radar(*watched)
    for data, arrival_ns, *_ in traffic:
        driver.feed(data, arrival_ns)
    driver.disconnect()
    return sink


def stored(sink, topic=SPOKES):
    return [message.data.tobytes() for message in sink.messages[topic]]


def changes(values):
    return [value for value, _ in groupby(values)]


def endpoint(text):
    return text.partition(":")[0], int(text.partition(":")[2])


def capture(captures, name, channel="A"):
    """Its datagrams, its expected values, and a channel's groups."""
    facts = json.loads((captures / f"navico-halo/{name}.expected.json").read_text())
    named = facts["beacons"][0]["channels"][channel]
    return captured(captures / f"navico-halo/{name}.pcap.gz"), facts, named


@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_gives_its_expected_spokes(captures, name):
    traffic, facts, named = capture(captures, name)
    wanted = {endpoint(named["spokes"]), endpoint(named["reports"])}
    sink = fed([each for each in traffic if each[2] in wanted], SCAN)
    expected, scans = facts["spoke_streams"][named["spokes"]], sink.shown[SCAN]
    echoes, azimuth_rad, range_m = (
        np.concatenate([getattr(scan, field) for scan in scans])
        for field in ("echoes", "azimuth_rad", "range_m")
    )
    assert len(scans) == expected["angle_wraps"] + 1
    assert len(azimuth_rad) == expected["spokes"] == 32 * len(sink.messages[SPOKES])
    assert hashlib.sha256(echoes).hexdigest() == expected["sha256_unpacked_samples"]
    assert changes(range_m.tolist()) == pytest.approx(expected["spoke_range_m_changes"], abs=0.5)
    for index, spoke in expected["spoke_by_index"].items():
        assert azimuth_rad[int(index)] == pytest.approx(math.tau * (1 - spoke["angle_raw"] / 4096))
    times_s = np.concatenate(
        [s.time_s + np.float64(nanoseconds(s.header.stamp) / 1e9) for s in scans]
    )
    assert (np.diff(times_s) > 0).all()
    modes = facts["reports"][named["reports"]]["doppler_mode_changes"] or [0]
    assert {message.doppler_mode for message in sink.messages[SPOKES]} == set(modes)
    # In the lossy one the counter runs from 0 to 3071 and wraps 5 times: 736 datagrams.
    assert sink.lost(SPOKES) == (736 - 161 if "lossy" in name else 0)
    assert len(sink.gaps) == (expected["angle_gaps"] if "lossy" in name else 0)
    assert not any(gap.estimated for gap in sink.gaps)


@pytest.mark.parametrize("name", [*CAPTURES, "halo24_doppler_commands"])
def test_each_capture_gives_its_expected_beacon_and_reports(captures, name):
    traffic, facts, _ = capture(captures, name)
    found = halo.parse_beacon(next(data for data, *_ in traffic if halo.is_beacon(data)))
    (expected,) = facts["beacons"]
    assert (found.serial, found.address) == (expected["serial"], expected["radar_ip"])
    assert found.channels == {
        letter: halo.Channel(**{role: endpoint(text) for role, text in named.items()})
        for letter, named in expected["channels"].items()
    }
    for group, expected in facts["reports"].items():
        reports = stored(fed(each for each in traffic if each[2] == endpoint(group)), REPORTS)
        kinds = Counter(f"{data[0]:02X}/{len(data)}" for data in reports)
        assert kinds == expected["count_by_id_and_length"]
        said = [halo.parse_report(data) for data in reports]
        values = {key: changes(e[key] for e in said if key in e) for each in said for key in each}
        assert values["state"] == expected["state_changes"]
        assert values["range_m"] == [each / 10 for each in expected["range_dm_changes"]]
        assert values["gain"][0] == expected["first_gain_raw"]
        assert values["hours"][0] == expected["first_hours"]
        assert values["firmware"] == [expected["firmware_date"]]
        assert values["antenna_height_m"] == [expected["antenna_height_mm"] / 1000]
        assert values["bearing_alignment_deg"][-1] == expected["last_bearing_alignment_ddeg"] / 10


def test_the_commands_are_those_that_a_plotter_sends(captures):
    sent = {data for data, *_ in capture(captures, "halo3_lossy_start_stop")[0]}
    assert sent >= {halo.KEEP_ALIVE, *halo.REPORT_REQUESTS, *halo.TRANSMIT, *halo.STANDBY}
    _, facts, named = capture(captures, "halo20_all_ranges")
    assert halo.range_command(463).hex() in facts["commands"][named["commands"]]


@pytest.mark.parametrize(
    ("name", "channel"), [*((name, "A") for name in CAPTURES), ("halo24_doppler_commands", "B")]
)
def test_each_capture_comes_through_the_sockets(own_network, captures, name, channel):
    traffic, facts, named = capture(captures, name, channel)
    answer = next(data for data, *_ in traffic if halo.is_beacon(data))
    chosen = [endpoint(named[role]) for role in ("spokes", "commands", "reports")]
    datagrams = [data for data, _, group in traffic if group == chosen[0] and len(data) > 544]
    reports = sum(facts["reports"][named["reports"]]["count_by_id_and_length"].values())
    driver, sink = radar(channel=channel)
    with MockRadar(answer, chosen, obeys=False) as mock:
        driver.connect()
        for index, (data, _, group) in enumerate(traffic):
            if group != DISCOVERY:
                mock.send(data, group)
            if index % 8 == 0 and group in (chosen[0], chosen[2]):
                driver.poll()
        poll_until(driver, lambda: sum(r[1] == 0xC4 for r in stored(sink, REPORTS)) == reports)
        poll_until(driver, lambda: len(sink.messages[SPOKES]) == len(datagrams))
        driver.disconnect()
    assert stored(sink) == datagrams
    assert sink.lost(SPOKES) == (575 if "lossy" in name else 0)


def test_spokes_are_spread_back_from_their_arrival():
    messages = fed(TRAFFIC[:10]).messages[SPOKES][1:]
    stamps_ns = [nanoseconds(message.header.stamp) for message in messages]
    assert stamps_ns == [START_NS + 32 * index * SPOKE_NS for index in range(1, 10)]
    assert {(m.spoke_period_s, m.doppler_mode) for m in messages} == {(0.001, 255)}


@pytest.mark.parametrize("lost", [1, 63, 100, 127, 128, 129, 256, 300])
def test_lost_datagrams_are_counted_past_the_counters_wrap(lost):
    sink = fed(TRAFFIC[:40] + TRAFFIC[40 + lost : 50 + lost], SCAN)
    assert [(gap.count, gap.estimated) for gap in sink.gaps] == [(lost, False)]
    first_ns, last_ns = (START_NS + 32 * index * SPOKE_NS for index in (40, 39 + lost))
    assert sink.gaps[0].span_ns == (first_ns, last_ns)
    turns = Counter(index // 64 for index in [*range(40), *range(40 + lost, 50 + lost)])
    assert [len(scan.time_s) // 32 for scan in sink.shown[SCAN]] == list(turns.values())


@given(st.sets(st.integers(12, 50), max_size=25), st.integers(1, 9), st.integers(0, 20))
def test_produced_is_stored_plus_lost_whatever_the_wire_does(lost, swapped, repeated):
    kept = [each for index, each in enumerate(TRAFFIC[100:160]) if index not in lost]
    sent = [list(each) for each in kept]
    sent[swapped][0], sent[swapped + 1][0] = sent[swapped + 1][0], sent[swapped][0]
    sink = fed([*sent[: repeated + 1], *sent[repeated:]])
    assert stored(sink) == [data for data, _ in kept]
    assert sink.lost(SPOKES) == len(lost)
    assert sink.rejected == {"duplicate": 1}


def test_time_in_standby_is_no_loss():
    standby = (state_report(1), TRAFFIC[21][1])
    sink = fed([*TRAFFIC[:20], standby, *TRAFFIC[300:320]], SCAN)
    assert (len(stored(sink)), len(sink.shown[SCAN]), sink.gaps) == (40, 2, [])


def test_the_picture_has_the_bow_up_and_starboard_to_the_right():
    def samples(angle):
        row = np.zeros(1024, np.uint8)
        row[250:262] = 15 * (angle < 16)  # ahead, at a quarter of the range
        row[762:774] = 5 * (1016 <= angle < 1032)  # to starboard, at three quarters
        return row

    sink = fed((spokes(index, samples=samples) for index in range(64)), PICTURE)
    (image,) = sink.shown[PICTURE]
    picture = image.data.reshape(image.height, image.width)
    assert image.encoding == "mono8"
    assert np.argwhere(picture == 255).mean(axis=0) == pytest.approx((383.5, 513), abs=1)
    assert np.argwhere(picture == 85).mean(axis=0) == pytest.approx((511.5, 895.5), abs=1)


def test_nothing_but_the_radars_own_traffic_is_stored():
    others = [b"!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24", b"NKOE" + bytes(68), b""]
    others += [beacon("5678", []), beacon("9999", [A])]
    unicast = beacon("1234", [[("127.0.0.1", 7000)] * 3])
    sink = fed((data, START_NS) for data in [BEACON, *others, unicast, BEACON[:60]])
    assert stored(sink, REPORTS) == [BEACON]
    assert sink.rejected == {"other traffic": 5, "impossible beacon": 1, "cut beacon": 1}


SEEDS = [BEACON, state_report(2), *(bytes([n, 0xC4]) + bytes(130) for n in (2, 3, 4, 8))]
SEEDS += [data for data, _ in TRAFFIC[62:66]]
EDITS = st.lists(st.tuples(st.integers(0, 40) | st.integers(0, 1200), st.integers(0, 255)))


@given(st.lists(st.tuples(st.sampled_from(range(10)), EDITS, st.booleans(), st.integers(-9, 99))))
def test_damaged_datagrams_are_stored_or_counted(recipes):
    traffic, now_ns = [], START_NS
    for seed, edits, is_cut, wait_ms in recipes:
        data = bytearray(SEEDS[seed])
        for at, value in edits:
            data[at % len(data)] = value
        now_ns += wait_ms**3 * 10**4
        traffic.append((bytes(data[: 3 + edits[0][0]] if is_cut and edits else data), now_ns))
    sink = fed(traffic, SCAN)
    assert len(stored(sink)) + len(stored(sink, REPORTS)) + sink.rejected.total() == len(traffic)
    assert all(len(scan.echoes) == 1024 * len(scan.time_s) > 0 for scan in sink.shown[SCAN])


@pytest.mark.parametrize("options", [{}, {"transmit": True, "range_m": 926, "probing": True}])
def test_a_radar_in_standby_is_heard_and_left_so(own_network, options):
    driver, _ = radar(**options)
    with MockRadar(BEACON, A) as mock:
        driver.connect()
        poll_until(driver, lambda: driver.status()["state"] == "standby")
        mock.set_state(1)
        poll_until(driver, driver.poll)
        poll_until(driver, lambda: mock.commands.count("a0c1") >= 2)
        driver.disconnect()
    assert set(mock.commands) == {"a0c1", "03c2", "04c2", "05c2", "0ac2"}


@pytest.mark.parametrize(("state", "switches"), [(1, [TRANSMIT, STANDBY] * 2), (2, [])])
def test_it_stops_only_a_transmission_that_it_started(own_network, state, switches):
    driver, _ = radar(transmit=True, range_m=926, channel="B")
    with MockRadar(BEACON, B, state=state) as mock:
        for _ in range(2):
            driver.connect()
            poll_until(driver, lambda: mock.state == 2 and "a0c1" in mock.commands)
            poll_until(driver, lambda: driver.status()["state"] == "transmit")
            driver.disconnect()
            poll_until(SimpleNamespace(poll=lambda: time.sleep(0.01)), lambda: mock.state == state)
    assert changes(each for each in mock.commands if each.startswith("01c1")) == switches
    assert "03c12c240000" in mock.commands


def test_it_does_not_fight_another_display():
    control = Control(transmit=True, range_m=926)
    control.hear_state(1)
    control.hear_range(463)
    assert {halo.TRANSMIT[1], halo.range_command(926)} < set(control.due(0))
    control.hear_state(1)  # the commands were lost
    assert {halo.TRANSMIT[1], halo.range_command(926)} < set(control.due(1))
    for state, range_m in ((2, 926), (1, 1852), (2, 1852), (1, 1852)):
        control.hear_state(state)
        control.hear_range(range_m)
    assert control.leave() == []
    control.hear_state(1)
    sent = {command for now_s in range(2, 12) for command in control.due(now_s)}
    assert sent == {halo.KEEP_ALIVE, *halo.REPORT_REQUESTS}


def test_the_serial_number_chooses_among_radars(own_network, monkeypatch):
    with MockRadar(BEACON, A) as other, MockRadar(beacon("5678", [groups(30)]), groups(30)) as ours:
        driver, _ = radar(serial_number=5678)
        driver.connect()
        poll_until(driver, lambda: ours.commands)
        driver.disconnect()
        assert not other.commands
        driver, _ = radar()
        driver.connect()
        poll_until(
            driver, lambda: any(c.fix and "1234, 5678" in c.finding for c in driver.checks())
        )
        driver.disconnect()
        monkeypatch.setattr(halo_driver, "_DISCOVERY_S", 1.0)
        for keys, cause in (
            ({"serial_number": "1"}, "radar 1 does not answer; these do: 1234, 5678"),
            ({"serial_number": "5678", "channel": "B"}, "radar 5678 has no channel B"),
            ({"interface": "192.0.2.7"}, "no interface of this host has the address 192.0.2.7"),
        ):
            driver, _ = radar(**keys)
            with pytest.raises(LinkError, match=cause):
                driver.connect()
            driver.disconnect()


def test_only_the_named_interface_is_used(own_network):
    own_network.ip("link set lo multicast off")
    with Namespace() as outside:
        own_network.join("near", outside, "far")
        own_network.ip("address add 192.0.2.1/24 dev near")
        own_network.ip("route add default dev near")
        outside.ip("address add 192.0.2.2/24 dev far")
        with outside.entered():
            far = MockRadar(beacon("5678", [A]), A, interface="192.0.2.2")
        with far, MockRadar(BEACON, A) as near:
            (local, local_sink), (wired, wired_sink) = radar(), radar(interface="192.0.2.1")
            local.connect()
            poll_until(local, lambda: near.commands)
            assert not far.commands
            wired.connect()
            far.send(TRAFFIC[1][0], A[0])
            poll_until(wired, lambda: stored(wired_sink))
            near.send(TRAFFIC[2][0], A[0])
            poll_until(local, lambda: stored(local_sink))
            wired.poll()
            local.disconnect()
            wired.disconnect()
    assert (stored(wired_sink), stored(local_sink)) == ([TRAFFIC[1][0]], [TRAFFIC[2][0]])
    assert (local.status()["serial_number"], wired.status()["serial_number"]) == ("1234", "5678")


def test_a_radar_that_transmits_but_whose_spokes_stop_is_warned_of_and_gets_a_gap():
    sink, start_ns = Listener(), 1_700_000_000 * 10**9
    driver = Halo("radar", HaloSettings(interface="127.0.0.1"), sink, Context())
    for second, state in enumerate([1] * 10 + [2] * 10):
        driver.feed(bytes([1, 0xC4, state]) + bytes(15), start_ns + second * 10**9)
        assert bool(driver.warning) == (second > 14)
    driver.disconnect()
    assert [gap.span_ns for gap in sink.gaps] == [(start_ns + 9 * 10**9, start_ns + 19 * 10**9)]
