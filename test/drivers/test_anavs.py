import json
import math
import socket
import threading
from collections import Counter
from contextlib import suppress
from datetime import datetime

import numpy as np
import pynmea2
import pytest
from anavs_frames import AIS, NOON_NS, clock, framed, gga, sentence, solution
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import Listener, poll_until
from scipy.spatial.transform import Rotation

from reeds_ros.drivers.anavs import NOT_GNSS, Anavs, AnavsSettings
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.gnss_clock import IMPOSSIBLE_TIME
from reeds_ros.drivers.gnss_streams import OUT_OF_ORDER, UNMEASURED_VARIANCE
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors.gnss import MALFORMED

STREAMS = ("fix", "attitude", "velocity", "status")
KNOT_M_S = 0.514444444


def receiver(**keys):
    return Anavs("gnss", AnavsSettings(**{"tcp": "127.0.0.1:1"} | keys), Listener(), Context())


def fed(*reads, **keys):
    """Each read comes with its seconds after noon, by the host's clock."""
    driver = receiver(**keys)
    for after_s, data in reads:
        driver.feed(data, NOON_NS + round(after_s * 1e9))
    driver.disconnect()
    return driver


def of(driver, leaf):
    return driver.sink.messages[f"/gnss/{leaf}"]


def seconds(driver, leaf):
    return [round((nanoseconds(m.header.stamp) - NOON_NS) / 1e9, 6) for m in of(driver, leaf)]


def angles_deg(imu):
    """Heading, pitch and roll, from where the bow and the port side point."""
    q = imu.orientation
    bow, port, up = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix().T
    heading = math.degrees(math.atan2(bow[0], bow[1])) % 360
    return heading, math.degrees(math.asin(bow[2])), math.degrees(math.atan2(port[2], up[2]))


def through_a_socket(data):
    with socket.create_server(("127.0.0.1", 0)) as server:
        driver = receiver(tcp=f"127.0.0.1:{server.getsockname()[1]}")
        driver.connect()

        def send(connection):
            with connection:
                for start in range(0, len(data), 97):
                    connection.sendall(data[start : start + 97])

        sender = threading.Thread(target=send, args=server.accept()[:1])
        sender.start()
        with suppress(LinkError):
            poll_until(driver, lambda: False)
        sender.join()
    driver.disconnect()
    return driver


@pytest.fixture(scope="module", params=["oxts_pashr", "hemisphere_heading", "ublox_f9p"])
def capture(request, captures):
    path = captures / "gnss" / f"{request.param}.nmea"
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    return through_a_socket(path.read_bytes()), expected, path.read_text().split()


def test_a_capture_is_kept_whole_with_the_expected_sentences(capture):
    driver, expected, lines = capture
    raw = [message.data.tobytes().decode() for message in of(driver, "raw")]
    assert raw == lines
    assert Counter(line.split(",")[0] for line in raw) == expected["good_by_address"]
    assert (driver.sink.rejected, driver.sink.gaps) == ({}, [])
    assert not any(state.locked for _, state in driver.sink.clocks)  # it is years old


def test_a_capture_gives_its_expected_first_and_last_values(capture):
    driver, expected, _ = capture
    first, last = (
        {key[-3:]: each for key, each in expected[end].items()} for end in ("first", "last")
    )
    day = "{year}-{month:02}-{day:02}T".format(**last["ZDA"]["fields"])
    for index, sentences in ((0, first), (-1, last)):
        fix, fields = of(driver, "fix")[index], sentences["GGA"]["fields"]
        assert of(driver, "status")[index].quality == fields["gps_qual"]
        if not fields["gps_qual"]:
            assert fix.status.status == -1
            assert math.isnan(fix.latitude)
            continue
        stamp_s = datetime.fromisoformat(day + fields["timestamp"]).timestamp()
        assert nanoseconds(fix.header.stamp) == round(stamp_s * 1000) * 10**6
        place = sentences["GGA"]["latitude_deg"], sentences["GGA"]["longitude_deg"]
        assert (fix.latitude, fix.longitude) == pytest.approx(place, abs=1e-11)
        if "SHR" in sentences:
            fields = sentences["SHR"]["fields"]
            attitude = of(driver, "attitude")[index]
            stamp_s = datetime.fromisoformat(day + fields["timestamp"]).timestamp()
            assert nanoseconds(attitude.header.stamp) == round(stamp_s * 1000) * 10**6


def test_every_message_of_a_capture_agrees_with_another_parser(capture):
    driver, _, lines = capture
    parsed = {
        kind: [pynmea2.parse(line) for line in lines if line[3:6] == kind]
        for kind in ("GGA", "SHR", "HDT", "RMC", "VTG", "GST")
    }
    for fix, status, peer in zip(
        of(driver, "fix"), of(driver, "status"), parsed["GGA"], strict=True
    ):
        assert (status.quality, status.satellites) == (peer.gps_qual, int(peer.num_sats or -1))
        if peer.gps_qual:
            height_m = peer.altitude + float(peer.geo_sep or "nan")
            assert (fix.latitude, fix.longitude, fix.altitude) == pytest.approx(
                (peer.latitude, peer.longitude, height_m), abs=1e-11, nan_ok=True
            )
            assert status.hdop == float(peer.horizontal_dil)
            assert float(status.extras[0].value) == peer.altitude
    for fix, peer in zip(of(driver, "fix")[1:], parsed["GST"], strict=False):
        deviations_m = peer.std_dev_longitude, peer.std_dev_latitude, peer.std_dev_altitude
        assert fix.position_covariance[::4] ** 0.5 == pytest.approx(deviations_m)

    attitudes = [(p.true_heading, p.pitch, p.roll) for p in parsed["SHR"]]
    attitudes = attitudes or [(float(p.heading), 0, 0) for p in parsed["HDT"] if p.heading]
    np.testing.assert_allclose(
        [angles_deg(m) for m in of(driver, "attitude")], attitudes, atol=1e-9
    )
    for imu, p in zip(of(driver, "attitude"), parsed["SHR"], strict=False):
        deviations_deg = np.degrees(imu.orientation_covariance[::4] ** 0.5)
        assert deviations_deg == pytest.approx(
            [p.roll_accuracy, p.pitch_accuracy, p.heading_accuracy]
        )

    motions = [(p.spd_over_grnd, p.true_course) for p in parsed["RMC"]]
    motions = motions or [
        (float(p.spd_over_grnd_kts), p.true_track) for p in parsed["VTG"] if p.faa_mode != "N"
    ]
    for message, (knots, course_deg) in zip(of(driver, "velocity"), motions, strict=True):
        linear, speed_m_s = message.twist.twist.linear, knots * KNOT_M_S
        if course_deg is None:
            assert (linear.x, linear.y) == (0, 0)
            assert message.twist.covariance[0] == pytest.approx(speed_m_s**2 / 2)
        else:
            course = math.radians(course_deg)
            expected = speed_m_s * math.sin(course), speed_m_s * math.cos(course)
            assert (linear.x, linear.y) == pytest.approx(expected)


def test_a_binary_solution_is_turned_to_ros_axes_and_utc():
    driver = through_a_socket(solution())
    (fix,), (attitude,), (velocity,), (status,) = (of(driver, leaf) for leaf in STREAMS)
    assert all(seconds(driver, leaf) == [0] for leaf in (*STREAMS, "raw"))
    assert (fix.latitude, fix.longitude, fix.altitude, fix.status.status) == (0, 90, 40, 0)
    assert fix.position_covariance == pytest.approx(np.diag([4e-4, 1e-4, 9e-4]).ravel())
    assert angles_deg(attitude) == pytest.approx((30, 5, -10))
    assert attitude.orientation_covariance[::4] == pytest.approx(np.radians([0.6, 0.5, 0.4]) ** 2)
    assert attitude.linear_acceleration_covariance[0] == -1
    linear = velocity.twist.twist.linear
    assert (linear.x, linear.y, linear.z, velocity.header.frame_id) == (2, 1, -3, "gnss_enu")
    variances = [0.04, 0.01, 0.09, *[UNMEASURED_VARIANCE] * 3]
    assert velocity.twist.covariance[::7] == pytest.approx(variances)
    assert (status.quality, status.result_code) == (255, 0x1234)
    assert of(driver, "raw")[0].data.tobytes() == solution()


def mixed(epoch):
    """Binary at 50 Hz, and sentences at 10 Hz."""
    after_s, data = epoch / 50, solution(epoch / 50)
    if epoch % 5 == 0:
        data += gga(after_s) + sentence("GNVTG,90.0,T,,M,5.0,N,9.3,K,R")
        data += sentence(f"PASHR,{clock(after_s)},10.0,T,1.0,2.0,,0.1,0.1,0.1,2,1")
    return after_s + 0.01, data


def test_on_a_mixed_stream_each_epoch_is_written_once_with_the_rtk_state_of_gga():
    driver = fed(*map(mixed, range(100)), (6, solution(6)))
    for leaf in STREAMS:
        assert seconds(driver, leaf)[:-1] == [epoch / 50 for epoch in range(100)]
    assert [status.quality for status in of(driver, "status")] == [255, *[4] * 99, 255]
    assert {fix.longitude for fix in of(driver, "fix")} == {90}
    assert not driver.sink.rejected


def test_sentences_take_over_when_the_binary_solutions_end():
    later = [(tenth / 10, gga(tenth / 10)) for tenth in range(10, 60)]
    driver = fed(*map(mixed, range(50)), *later)
    assert seconds(driver, "fix")[50:] == [tenth / 10 for tenth in range(35, 60)]
    assert driver.sink.lost("/gnss/fix") == 3.5 * 50 - 50


@settings(max_examples=20)
@given(st.sets(st.integers(1, 98), max_size=30), st.sampled_from([1, 10, 125]), st.booleans())
def test_missing_and_damaged_epochs_become_exact_gaps(lost, rate_hz, binary):
    reads = []
    for epoch in range(100):
        data = (solution if binary else gga)(epoch / rate_hz)
        damaged = data[:30] + bytes([data[30] ^ 1]) + data[31:] if epoch % 2 else b""
        reads.append((epoch / rate_hz, damaged if epoch in lost else data))
    driver = fed(*reads)
    for leaf in STREAMS if binary else ("fix", "status"):
        in_gaps = set()
        for gap in (gap for gap in driver.sink.gaps if gap.topic == f"/gnss/{leaf}"):
            first, last = (round((ns - NOON_NS) * rate_hz / 1e9) for ns in gap.span_ns)
            assert (gap.count, gap.estimated) == (last - first + 1, False)
            in_gaps.update(range(first, last + 1))
        assert (in_gaps, len(of(driver, leaf))) == (lost, 100 - len(lost))


def test_an_outage_is_counted_across_a_reconnection():
    driver = fed(
        *((epoch / 125, solution(epoch / 125)) for epoch in range(20)), (1, solution()[:99])
    )
    driver.feed(solution(7200), NOON_NS + 7200 * 10**9)
    assert driver.sink.lost("/gnss/attitude") == 7200 * 125 - 20


def test_repeated_and_reordered_epochs_are_counted_and_the_account_holds():
    driver = fed(*((0, solution(n / 10)) for n in [*range(10), 9, 11, 10, 12]))
    assert (len(of(driver, "fix")), driver.sink.lost("/gnss/fix")) == (12, 1)
    assert driver.sink.rejected == {OUT_OF_ORDER: 2}


def test_a_jump_of_the_receivers_time_is_no_loss_and_is_followed():
    driver = fed(*((n, solution(n, week=2319 if n == 10 else 2318)) for n in range(20)))
    assert len(of(driver, "fix")) == 20
    assert {(gap.count, gap.estimated) for gap in driver.sink.gaps} == {(0, True)}


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "data",
    [
        solution(week=65535),
        sentence("GNZDA,120000,15,06,1900,,"),
        sentence("GPRMC,120000,V,,,,,,,150679,,"),
    ],
    ids=["week", "ZDA", "RMC"],
)
def test_a_time_that_no_message_can_hold_is_counted(data, first):
    driver = fed((0, data + gga(0) if first else gga(0) + data), (1, gga(1)))
    assert (seconds(driver, "fix"), driver.sink.rejected) == ([0, 1], {IMPOSSIBLE_TIME: 1})


def test_an_epoch_with_no_attitude_is_no_loss():
    unknown = [math.nan] * 3
    driver = fed(
        *((n, solution(n, angles=unknown if n % 7 == 3 else (1, 2, 3))) for n in range(21))
    )
    assert (len(of(driver, "attitude")), driver.sink.gaps) == (18, [])


@pytest.mark.parametrize("host_ahead_s", [0, 0.9, -3, 400.25 * 86400])
def test_the_date_turns_at_midnight_whatever_the_host_says(host_ahead_s):
    times_s = [43200 + n / 2 for n in range(-4, 4)]
    reads = [(after_s + host_ahead_s, gga(after_s)) for after_s in times_s]
    if host_ahead_s > 86400:
        reads.insert(1, (reads[0][0], sentence("GNZDA,235958.00,15,06,2024,00,00")))
    assert seconds(fed(*reads), "fix") == times_s


def test_sentences_wait_for_a_date_only_if_the_host_disagrees_and_not_for_long():
    agreeing, disagreeing = receiver(), receiver()
    agreeing.feed(gga(), NOON_NS)
    for second in range(4):
        assert not of(disagreeing, "fix")
        disagreeing.feed(gga(second), NOON_NS + (60 + second) * 10**9)
    assert (seconds(agreeing, "fix"), seconds(disagreeing, "fix")) == ([0], [0, 1, 2, 3])


def test_a_receiver_with_no_gga_gives_its_fixes_by_rmc():
    rmc = "GPRMC,{},A,5742.00,N,01154.00,W,1.0,90.0,150624,,"
    driver = fed(*((n, sentence(rmc.format(clock(n)))) for n in range(3)))
    assert seconds(driver, "fix") == [0, 1, 2]
    assert {(fix.latitude, fix.longitude) for fix in of(driver, "fix")} == {(57.7, -11.9)}


def test_vtg_gets_its_epochs_stamp_even_if_the_gga_is_lost():
    vtg = sentence("GNVTG,90.0,T,,M,5.0,N,9.3,K,R")
    reads = [[(n / 5 + 0.02, gga(n / 5) * (n != 12)), (n / 5 + 0.05, vtg)] for n in range(20)]
    driver = fed(*(read for pair in reads for read in pair))
    assert seconds(driver, "velocity") == [n / 5 for n in range(20)]


def locks(driver):
    """The changes of the lock, each with the second from which it holds."""
    changes = []
    for since_ns, state in driver.sink.clocks:
        if not changes or changes[-1][1] != state.locked:
            changes.append(((since_ns - NOON_NS) / 1e9, state.locked))
    return changes


def test_a_receiver_that_counts_utc_in_its_weeks_is_flagged_with_the_cure():
    reads = [(n + 0.02, solution(n - 18)) for n in range(5)]
    driver = fed(*reads)
    assert locks(driver) == [(-18, False)]
    assert driver.sink.clocks[-1][1].state == "18.0 s behind the host"
    assert "gps_minus_utc_s: 0" in {check.name: check.fix for check in driver.checks()}["clock"]
    cured = fed(*reads, gps_minus_utc_s=0)
    assert locks(cured) == [(0, True)]
    assert not any(check.fix for check in cured.checks())


def test_a_short_delay_keeps_the_lock_and_a_lasting_one_ends_it_where_it_began():
    late_s = [0, 0, 1.0, 0, 0, 1.0, 1.0, 1.0, 1.0, 0]
    driver = fed(*((n + late, solution(n)) for n, late in enumerate(late_s)))
    assert locks(driver) == [(0, True), (4, False), (9, True)]


def test_a_receiver_with_no_fix_is_not_locked():
    driver = fed((0, gga(0)), (1, gga(1)), (2, gga(2, quality=0)))
    assert locks(driver) == [(0, True), (1, False)]
    assert [fix.status.status for fix in of(driver, "fix")] == [2, 2, -1]
    assert [check.name for check in driver.checks() if check.fix] == ["fix"]
    assert driver.warning == "it has no fix"


def test_another_layout_is_named_by_the_checks():
    driver = fed((0, solution(ecef=(1, 2, 3))))
    assert [check.name for check in driver.checks() if check.fix] == ["layout"]
    assert not driver.sink.all_bytes


def test_antennas_become_frames_under_the_device():
    keys = receiver(mount={"xyz_m": [1, 0, 3]}, antennas_m=[[0, 0, 0], [2, -0.5, 0]]).settings
    found = {(t.parent, t.child): list(t.parent_from_child[:3, 3]) for t in keys.transforms("g")}
    assert found == {
        ("base_link", "g"): [1, 0, 3],
        ("g", "g_antenna_1"): [0, 0, 0],
        ("g", "g_antenna_2"): [2, -0.5, 0],
    }


PAYLOAD = AIS.split(b",")[5]


@pytest.mark.parametrize(
    "data",
    [
        AIS,
        gga().strip() + AIS,
        AIS.strip() + gga(),
        gga()[:30] + AIS,
        sentence(f"GPGSV,1,1,01,{PAYLOAD.decode()},0"),
        sentence(gga().decode()[1:-5] + f",{PAYLOAD.decode()}"),
        sentence("GPGSV,1,1,01,265547250"),
        sentence("GPTXT,01,01,02,265547250"),
        b"\xb5\x62\x02\xe0\x09\x01" + AIS * 6,
        framed(AIS * 6),
        framed(AIS, b"\x04\x02"),
        solution(tail=AIS),
        framed(solution()[6:230] + AIS),
    ],
    ids=range(13),
)
def test_ais_is_counted_and_never_stored_wherever_it_lies(data):
    driver = fed((0, solution(0) + data + solution(1)))
    assert seconds(driver, "fix") == [0, 1]
    assert driver.sink.rejected
    for secret in (PAYLOAD[:8], b"AIVDM", b"265547250"):
        assert secret not in driver.sink.all_bytes + repr(driver.sink.rejected).encode()


def test_of_real_ais_mixed_with_gnss_only_the_gnss_is_stored(captures):
    data = (captures / "ais" / "gpsd_ais_mixed.nmea").read_bytes()
    driver = through_a_socket(data)
    raw = [message.data.tobytes() for message in of(driver, "raw")]
    assert raw == [line for line in data.split() if line.startswith(b"$GP")]
    assert driver.sink.rejected == {NOT_GNSS: data.count(b"!AIVD")}


BODIES = [
    "GNGGA,003956.00,4552.65403,S,17030.00668,E,1,12,0.64,14.2,M,1.8,M,,",
    "GNRMC,003956.00,A,4552.65403,S,17030.00668,E,0.025,,120419,,,A,V",
    "GPVTG,196.33,T,210.95,M,0.03,N,0.06,K,A",
    "GPZDA,194100.00,07,09,2018,00,00",
    "GPHDT,274.11,T",
    "GNGST,003956.00,235111,,,,2.3,3.5,4.0",
    "PASHR,204132.000,010.51,T,+00.39,-00.79,-00.84,0.151,0.075,0.555,1,0",
]
FIELDS = st.text("0123456789.-", max_size=8) | st.sampled_from(
    ["", "9999", "-1", "0", "235960", "000000", "9959.9", "nan", "1e9", "N", "V", ",", "003957"]
)


@st.composite
def mutated(draw):
    fields = draw(st.sampled_from(BODIES)).split(",")
    for index, text in draw(st.dictionaries(st.integers(1, len(fields) - 1), FIELDS)).items():
        fields[index] = text
    return sentence(",".join(fields))


@given(st.lists(mutated(), max_size=20))
def test_any_sentence_with_a_good_checksum_is_kept_or_counted(lines):
    driver = fed(*((index / 10, line) for index, line in enumerate(lines)))
    refused = driver.sink.rejected[MALFORMED] + driver.sink.rejected[IMPOSSIBLE_TIME]
    assert len(of(driver, "raw")) + refused == len(lines)
    assert not any(abs(fix.latitude) > 90 for fix in of(driver, "fix"))
