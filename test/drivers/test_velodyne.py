import json
import select
import socket
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import Listener, poll_until
from ranging import PERIOD_US, START_NS, captured, lidar_packet, lidar_packets, position_packet
from rclpy.serialization import deserialize_message
from scipy.spatial import KDTree
from velodyne_msgs.msg import VelodyneScan

from reeds_ros.drivers import datagrams
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.sink import ClockSource
from reeds_ros.drivers.velodyne import Velodyne
from reeds_ros.drivers.velodyne_messages import scan_message
from reeds_ros.log.messages import VELODYNE_SCAN, deserialize, nanoseconds, serialize

PACKETS, POINTS = "/lidar/packets", "/lidar/points"
RMC = b"$GPRMC,221320,A,5740.0,N,01150.0,E,0.0,0.0,141123,,*00\r\n"
TRAFFIC = lidar_packets(range(2500))


class Unwatched(Listener):
    def show(self, output, make):
        pass


def lidar(sink=None, **keys):
    sink = sink or Unwatched()
    return Velodyne("lidar", Velodyne.Settings(**keys), sink, Context()), sink


def fed(traffic, sink=None):
    driver, sink = lidar(sink)
    for data, arrival_ns, *_ in traffic:
        driver.feed(data, arrival_ns)
    driver.disconnect()
    return sink


def stored(sink):
    return [packet.data.tobytes() for scan in sink.messages[PACKETS] for packet in scan.packets]


def stamps_ns(sink):
    return [nanoseconds(each.stamp) for scan in sink.messages[PACKETS] for each in scan.packets]


def losses(sink):
    return [(gap.packets, gap.count, gap.estimated) for gap in sink.gaps]


def points(cloud):
    kinds = {4: "<u2", 7: "<f4"}
    columns = [(each.name, kinds[each.datatype], each.offset) for each in cloud.fields]
    layout = dict(zip(("names", "formats", "offsets"), zip(*columns, strict=True), strict=True))
    return cloud.data.view(np.dtype({**layout, "itemsize": cloud.point_step}))


def xyz(cloud):
    return np.column_stack([points(cloud)[axis] for axis in "xyz"])


@pytest.fixture(scope="module")
def real(captures):
    traffic = captured(captures / "velodyne/vls128_strongest.pcap")
    return traffic, fed(traffic, Listener())


def test_the_capture_gives_its_expected_scans_and_points(real, captures):
    traffic, sink = real
    expected = json.loads((captures / "velodyne/vls128_strongest.expected.json").read_text())
    assert stored(sink) == [data for data, *_ in traffic]
    assert not sink.gaps
    assert not sink.rejected
    made = zip(sink.messages[PACKETS], sink.shown[POINTS], expected["scans"], strict=True)
    for scan, cloud, facts in made:
        assert len(scan.packets) == facts["packets"]
        assert scan.header == cloud.header
        assert nanoseconds(scan.header.stamp) // 1000 % 3_600_000_000 == facts["first_us_past_hour"]
        last_ns = nanoseconds(scan.packets[-1].stamp)
        assert last_ns == round(facts["last_packet_device_unix_s"] * 1e6) * 1000
        found, places = points(cloud), xyz(cloud)
        assert found.dtype.names == ("x", "y", "z", "intensity", "ring", "time")
        assert len(found) == facts["points"]
        assert found["intensity"].sum(dtype=float) == facts["sum_intensity"]
        assert (np.linalg.norm(places, axis=1) > 200).sum() == facts["points_beyond_200m"]
        assert places.mean(axis=0, dtype=float) == pytest.approx(facts["mean_xyz"], abs=1e-3)
        span_s = (last_ns - nanoseconds(scan.header.stamp)) / 1e9
        for index, (*place, intensity, time_s, _, ring, _) in facts["point_by_index"].items():
            point = found[int(index)]
            assert places[int(index)] == pytest.approx(place, abs=1e-4)
            assert (point["intensity"], point["ring"]) == (intensity, ring)
            assert point["time"] == pytest.approx(max(span_s + time_s, 0), abs=2e-6)


def test_the_points_agree_with_the_laser_table_and_with_nebula(real, captures):
    traffic, sink = real
    cloud = sink.shown[POINTS][1]
    table = np.loadtxt(captures / "velodyne/vls128_laser_angles.csv", delimiter=",", skiprows=1)
    blocks = np.array([list(data[:1200]) for data, *_ in traffic[383:]]).reshape(-1, 4, 100)
    azimuth_deg = (blocks[:, 0, 2] + 256 * blocks[:, 0, 3])[:, None] / 100
    echoes = blocks[:, :, 4:].reshape(-1, 128, 3)
    range_m, laser = (echoes[..., 0] + 256 * echoes[..., 1]) * 0.004, np.arange(128)
    slot, elevation = laser // 8 + 2 * (laser // 64), np.radians(table[:, 1])
    angle, flat_m = np.radians(azimuth_deg + 0.199 * slot / 20 - table[:, 2]), np.cos(elevation)
    up_m = range_m * np.sin(elevation) - 0.05863 * np.tan(elevation)
    ours = np.dstack([range_m * flat_m * np.cos(angle), -range_m * flat_m * np.sin(angle), up_m])
    is_echo = range_m > 0
    assert (points(cloud)["ring"] == np.broadcast_to(table[:, 3], is_echo.shape)[is_echo]).all()
    miss_deg = np.degrees(np.linalg.norm(xyz(cloud) - ours[is_echo], axis=1) / range_m[is_echo])
    assert miss_deg.max() < 0.03

    pcd = (captures / "velodyne/vls128_turn2_nebula.pcd").read_bytes()
    nebula = np.frombuffer(pcd.partition(b"DATA binary\n")[2], "<f4", 208680 * 3).reshape(-1, 3)
    distances_m = KDTree(xyz(cloud)).query(nebula[::10])[0]
    assert np.median(distances_m) < 0.025
    assert np.quantile(distances_m, 0.99) < 0.3


@pytest.mark.parametrize("frame_id", ["a", "lidar_port"])
def test_a_scan_is_laid_out_as_ros_does_it(frame_id):
    packets, stamps = zip(*TRAFFIC[:3], strict=True)
    data = scan_message(frame_id, np.array(stamps), packets)
    scan = deserialize_message(data, VelodyneScan)
    assert scan.header.frame_id == frame_id
    assert [(bytes(each.data), nanoseconds(each.stamp)) for each in scan.packets] == TRAFFIC[:3]
    assert data == serialize(deserialize(data, VELODYNE_SCAN))


def test_another_model_is_counted_refused_and_named(captures):
    driver, sink = lidar()
    for data, arrival_ns, _ in captured(captures / "velodyne/other_model_vlp32c.pcap"):
        driver.feed(data, arrival_ns)
    driver.disconnect()
    assert sink.rejected == {"another lidar model (VLP-32C)": 20}
    assert not sink.messages
    assert "VLP-32C" in driver.status()["refused"]
    assert any(check.fix and "VLP-32C" in check.finding for check in driver.checks())


@pytest.mark.parametrize("hole", [(5, 6), (100, 350), (380, 390), (383, 384), (300, 903)])
def test_packets_taken_from_the_capture_are_counted_exactly(real, hole):
    sink = fed(real[0][: hole[0]] + real[0][hole[1] :])
    assert losses(sink) == [(hole[1] - hole[0], 0, False)]
    assert len(sink.messages[PACKETS]) == 2
    wanted_ns = stamps_ns(real[1])
    assert sink.gaps[0].span_ns == pytest.approx(
        (wanted_ns[hole[0]], wanted_ns[hole[1] - 1]), rel=0, abs=4000
    )


@pytest.mark.parametrize(("period_us", "dual"), [(160, False), (173.3, False), (55.275, True)])
def test_whole_lost_turns_are_counted_at_any_period(period_us, dual):
    per_turn = 100_000 / period_us
    kept = [*range(round(4.5 * per_turn)), *range(round(24.2 * per_turn), round(24.5 * per_turn))]
    sink = fed(lidar_packets(kept, period_us=period_us, dual=dual))
    assert losses(sink) == [(kept[-1] + 1 - len(kept), 19, False)]
    assert len(sink.messages[PACKETS]) == 6


def test_a_loss_too_long_for_the_measured_period_says_that_it_is_estimated():
    sink = fed(lidar_packets([*range(100), *range(600_000, 600_100)]))
    assert losses(sink) == [(pytest.approx(599_900, rel=1e-3), pytest.approx(993, rel=0.01), True)]


@given(st.lists(st.tuples(st.integers(80, 2300), st.integers(1, 700)), max_size=5), st.randoms())
def test_produced_is_stored_plus_lost_whatever_the_wire_does(holes, random):
    lost = {index for start, size in holes for index in range(start, min(start + size, 2400))}
    lost |= set(random.sample(range(80, 2400), random.choice([0, 3, 300])))
    kept = [each for index, each in enumerate(TRAFFIC) if index not in lost]
    sent = [data for data, _ in kept]
    for index in random.sample(range(0, len(sent) - 40, 40), 2):
        sent.insert(index + random.randrange(1, 39), sent.pop(index))
    for index in sorted(random.sample(range(len(sent)), 3), reverse=True):
        sent.insert(index + random.randrange(1, 30), sent[index])
    arrivals_ns = [arrival_ns for _, arrival_ns in kept] + [kept[-1][1]] * 3
    sink = fed(zip(sent, arrivals_ns, strict=True))
    assert stored(sink) == [data for data, _ in kept]
    assert sum(gap.packets for gap in sink.gaps) == len(lost)
    assert len(sink.messages[PACKETS]) + sink.lost(PACKETS) == 5
    assert sink.rejected == {"duplicate": 3}


def test_a_packet_later_than_the_window_stays_lost():
    sink = fed(
        [*TRAFFIC[:100], *TRAFFIC[101:300], (TRAFFIC[100][0], TRAFFIC[299][1]), TRAFFIC[300]]
    )
    assert losses(sink) == [(1, 0, False)]
    assert sink.rejected == {"too late": 1}


@pytest.mark.parametrize("host_error_ms", [-50, 50])
def test_stamps_run_on_through_the_hour(host_error_ms):
    start_ns = START_NS + 2_799_900_000_000
    traffic = lidar_packets(range(1300), start_ns=start_ns)
    sink = fed((data, arrival_ns + host_error_ms * 10**6) for data, arrival_ns in traffic)
    assert stamps_ns(sink) == [arrival_ns - 300_000 for _, arrival_ns in traffic]
    assert not sink.gaps


@pytest.mark.parametrize(
    ("position", "error_s", "source", "state"),
    [
        (position_packet(2, RMC), 3, ClockSource.GNSS, "PPS locked"),
        (position_packet(2), 0.01, ClockSource.GNSS, "PPS locked"),
        (position_packet(2), 3, ClockSource.HOST, "PPS locked, but not set to UTC"),
        (position_packet(0, RMC), 0.01, ClockSource.HOST, "PPS absent"),
        (None, 0.01, ClockSource.UNKNOWN, "PPS unknown"),
        (None, 1800, ClockSource.HOST, "PPS unknown"),
    ],
    ids=range(6),
)
def test_the_host_stamps_the_packets_unless_the_unit_follows_utc(position, error_s, source, state):
    traffic = lidar_packets(range(700), clock_error_us=round(error_s * 1e6))
    sink = fed([(position, START_NS), *traffic] if position else traffic)
    assert {(c.source, c.locked, c.state) for _, c in sink.clocks} == {
        (source, source is ClockSource.GNSS, state)
    }
    shift_ns = 0 if source is ClockSource.HOST else round(error_s * 1e9) - 300_000
    assert stamps_ns(sink) == [arrival_ns + shift_ns for _, arrival_ns in traffic]


@pytest.mark.parametrize(
    "step_us", [-(10**9), -300_000, -100_400, -31_000, -900, 4000, 250_000, 10**6, 10**9]
)
def test_a_step_of_the_units_clock_is_no_loss(step_us):
    traffic = TRAFFIC[:800] + lidar_packets(range(800, 1500), clock_error_us=step_us)
    sink = fed([(position_packet(1), START_NS), *traffic])
    assert stamps_ns(sink) == [arrival_ns for _, arrival_ns in traffic]
    assert not sink.gaps
    assert not sink.rejected


def test_after_a_power_cycle_the_loss_is_reckoned_from_the_hosts_clock():
    sink = fed(TRAFFIC[:700] + lidar_packets(range(60_000, 60_100), clock_error_us=-790 * 10**6))
    assert losses(sink) == [(pytest.approx(59_300, abs=2), 97, True)]


def test_position_packets_give_the_units_health_and_never_their_sentence():
    sentence = b"!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24"
    driver, sink = lidar()
    for step, shutdown in enumerate([0, 0, 0, 1]):
        driver.feed(position_packet(2, sentence, shutdown=shutdown), START_NS + step * 10**6)
    readings = [dict(zip(m.names, m.values, strict=True)) for m in sink.messages["/lidar/status"]]
    facts = {"pps_state": 2, "top_temperature_c": 41, "bottom_temperature_c": 47}
    assert readings == [{**facts, "thermal_shutdown": 0}, {**facts, "thermal_shutdown": 1}]
    assert sentence[14:30] not in sink.all_bytes
    assert any(check.fix for check in driver.checks() if check.name == "temperature")


def test_dual_return_gives_both_echoes_and_a_change_of_mode_starts_a_scan():
    dual = lidar_packets(range(300, 400), period_us=PERIOD_US / 3, dual=True)
    sink = fed(TRAFFIC[:100] + dual, Listener())
    assert [cloud.width for cloud in sink.shown[POINTS]] == [100 * 384, 100 * (128 + 64)]
    ranges_m = np.linalg.norm(xyz(sink.shown[POINTS][1]), axis=1).round()
    assert np.unique(ranges_m, return_counts=True)[1].tolist() == [100 * 128, 100 * 64]
    assert not sink.gaps


@given(
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 1205), st.binary(max_size=4))), st.data()
)
def test_damaged_packets_are_stored_or_counted_and_always_decode(edits, data):
    sent = [bytearray(packet) for packet, _ in TRAFFIC[580:620]]
    for index, place, patch in edits:
        at = data.draw(st.sampled_from([place, place // 100 * 100 + 2, 1200 + place % 6]))
        sent[index][at : at + data.draw(st.sampled_from([len(patch), 4]))] = patch
    sink = fed(zip(map(bytes, sent), (t for _, t in TRAFFIC[580:620]), strict=True), Listener())
    assert len(stored(sink)) + sink.rejected.total() == 40
    assert len(sink.shown[POINTS]) == len(sink.messages[PACKETS])


def sender(address="127.0.0.1"):
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.bind((address, 0))
    return made


def send(driver, source, traffic, port=2368):
    for index, (data, *_) in enumerate(traffic):
        source.sendto(data, ("127.0.0.1", port))
        if index % 100 == 99:
            driver.poll()


def test_the_capture_comes_through_a_socket_and_is_written_when_it_stops(own_network, real):
    traffic, (driver, sink) = real[0], lidar(address="127.0.0.2")
    driver.connect()
    with sender("127.0.0.2") as unit, sender("127.0.0.3") as stranger:
        send(driver, stranger, TRAFFIC[:7])
        send(driver, unit, [(position_packet(0),)], 8308)
        send(driver, unit, [(b"",), (bytes(1206),), (traffic[0][0] + bytes(900),)])
        send(driver, unit, traffic[:500])
        poll_until(driver, lambda: len(stored(sink)) == 500)
        driver.disconnect()
        driver.connect()
        send(driver, unit, traffic[600:])
        poll_until(driver, lambda: len(stored(sink)) == 886)
    assert not driver.poll()
    driver.disconnect()
    assert stored(sink) == [data for data, *_ in traffic[:500] + traffic[600:]]
    assert losses(sink) == [(100, 0, False)]
    assert sink.rejected == {"another sender": 7, "wrong length": 2, "wrong block flags": 1}
    assert sink.clocks[0][1].state == "PPS absent"
    assert float(driver.status()["packet_period_us"]) == pytest.approx(165.8, abs=0.1)


def test_two_lidars_on_one_port_are_not_mixed(own_network):
    driver, sink = lidar()
    driver.connect()
    with sender("127.0.0.2") as first, sender("127.0.0.3") as second:
        for index in range(20):
            send(driver, first, [lidar_packet(index)])
            send(driver, second, [lidar_packet(index + 20)])
        poll_until(driver, lambda: sink.rejected["another sender"] == 20)
    with pytest.raises(LinkError, match=r"0\.0\.0\.0:2368: Address already in use"):
        lidar()[0].connect()
    driver.disconnect()
    assert stored(sink) == [data for data, _ in TRAFFIC[:20]]
    assert any(check.fix and "127.0.0.3" in check.finding for check in driver.checks())


def test_arrival_is_the_kernels_time_and_not_that_of_the_read(own_network):
    receiver = datagrams.Receiver(("127.0.0.1", 2368), 4, 1 << 20)

    def is_stamped_on_arrival():  # the kernel turns its stamping on a moment after it is asked to
        before_ns = time.time_ns()
        source.sendto(b"too long", ("127.0.0.1", 2368))
        assert select.select([receiver], [], [], 30)[0]
        sent_ns = time.time_ns()
        ((data, arrival_ns, address),) = receiver.read()
        assert (data, address) == (b"too l", 0x7F000002)
        return before_ns <= arrival_ns <= sent_ns

    with sender("127.0.0.2") as source:
        deadline_s = time.monotonic() + 30
        while not is_stamped_on_arrival():
            assert time.monotonic() < deadline_s
    assert receiver.read() == []
    receiver.close()


def test_a_small_socket_buffer_fails_the_check_with_its_fix(monkeypatch):
    set_option = socket.socket.setsockopt

    def as_an_ordinary_user(self, level, option, value):
        if option != socket.SO_RCVBUF:
            raise PermissionError
        set_option(self, level, option, value)

    monkeypatch.setattr(socket.socket, "setsockopt", as_an_ordinary_user)
    assert datagrams.buffer_check(1 << 16).fix is None
    assert f"net.core.rmem_max={1 << 30}" in datagrams.buffer_check(1 << 30).fix
