import gzip
import json
import struct
import tracemalloc
from contextlib import suppress

import dpkt
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ranging import (
    START_NS,
    beacon,
    captured,
    groups,
    ip_packet,
    lidar_packets,
    position_packet,
    spokes,
    state_report,
    udp,
    write_pcap,
)

from reeds_ros.cli import main
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.recording.capture_files import CaptureFile
from reeds_ros.recording.capture_survey import Survey
from reeds_ros.recording.capture_traffic import Traffic

LIDAR = lidar_packets(range(590, 620))
PACKETS = [(ip_packet(udp(data)), arrival_ns + 789) for data, arrival_ns in LIDAR]
WIND = b"$WIMWV,214.8,R,0.1,K,A*28\r\n"
MACS = bytes(range(12))


@pytest.fixture
def load(tmp_path, capsys):
    """Imports into a new run. Gives the JSON and the run's folder, or the exit code and message."""
    runs = (tmp_path / "runs" / str(number) for number in range(99))

    def load(path, device, *options):
        words = ["import", "capture", str(path), str(run := next(runs)), "--device", device]
        code = main([*words, "--json", *options])
        out, err = capsys.readouterr()
        if code:
            assert not run.exists()
            assert not list(run.parent.glob(".*"))
            return code, err
        return json.loads(out), run

    return load


def payloads(path):
    traffic = Traffic()
    return list(traffic.payloads(CaptureFile(path).frames(lambda _: None))), traffic.skipped


def pcapng(packets, order="<"):
    """Has two interfaces: Ethernet in microseconds, which is idle, and raw IP in nanoseconds."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + size + body + size

    data = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack(f"{order}H2xI", 1, 0)) + block(4, bytes(4))
    data += block(1, struct.pack(f"{order}H2xIHHB3xHHq4x", 101, 0, 9, 1, 9, 14, 8, 1000))
    for packet, stamp_ns in packets:
        ticks, size = divmod(stamp_ns - 1000 * 10**9, 1 << 32), len(packet)
        data += block(6, struct.pack(f"{order}5I", 1, *ticks, size, size) + packet)
    return data


def fragments(data, port, number, **ends):
    body = bytes(udp(data, port))
    return [
        ip_packet(body[at : at + 1480], id=number, offset=at // 8, mf=at + 1480 < len(body), **ends)
        for at in range(0, len(body), 1480)
    ]


def tcp(data, seq, flags=dpkt.tcp.TH_ACK):
    return ip_packet(
        dpkt.tcp.TCP(sport=10110, dport=40000, seq=seq % 2**32, flags=flags, data=data)
    )


@pytest.mark.parametrize(
    ("link_type", "header"),
    [
        (1, MACS + b"\x08\x00"),
        (1, MACS + b"\x88\xa8\x00\x05\x81\x00\x00\x07\x08\x00"),
        (113, bytes(dpkt.sll.SLL(ethtype=0x800))),
        (276, bytes(dpkt.sll2.SLL2(ethtype=0x800))),
        (0, b"\x02\x00\x00\x00"),
        (101, b""),
    ],
    ids=["ethernet", "two vlans", "cooked", "cooked 2", "loopback", "raw"],
)
@pytest.mark.parametrize("order", "<>")
def test_every_link_type_gives_the_same_payloads(tmp_path, link_type, header, order):
    framed = [(header + packet + b"pad", stamp_ns) for packet, stamp_ns in PACKETS]
    found, skipped = payloads(write_pcap(tmp_path / "a.pcap", framed, link_type, order))
    assert [(each.data, each.arrival_ns - 789) for each in found] == LIDAR
    assert not skipped


def test_every_container_gives_the_same_revision(tmp_path, load):
    plain = write_pcap(tmp_path / "a.pcap", PACKETS)
    forms = [plain.read_bytes(), pcapng(PACKETS), pcapng(PACKETS[:9], ">") + pcapng(PACKETS[9:])]
    with (tmp_path / "b").open("wb") as file:
        writer = dpkt.pcapng.Writer(file, snaplen=2000, linktype=101)
        for packet, stamp_ns in PACKETS:
            writer.writepkt(packet, stamp_ns // 1000 / 1e6)
    revisions = set()
    for form in [*forms, (tmp_path / "b").read_bytes(), *map(gzip.compress, forms[:2])]:
        (tmp_path / "capture").write_bytes(form)
        facts, run = load(tmp_path / "capture", "velodyne")
        revisions.add(facts["revision"])
    assert len(revisions) == 1
    assert facts["streams"] == {"/lidar/packets": {"stored": 2, "lost": 0, "lost_packets": 0}}
    with open_run(run) as opened:
        assert opened.roles == {"lidar": "/lidar/packets"}
    assert main(["verify", str(run)]) == 0


@pytest.mark.parametrize("form", ["pcap", "pcapng", "gzip"])
def test_a_cut_file_keeps_what_comes_before_and_says_so(tmp_path, capsys, form):
    whole = (
        pcapng(PACKETS) if form == "pcapng" else write_pcap(tmp_path / "a", PACKETS).read_bytes()
    )
    whole = gzip.compress(whole, 0) if form == "gzip" else whole
    (cut := tmp_path / "cut").write_bytes(whole[:-500])
    assert main(["import", "capture", str(cut), str(tmp_path / "run"), "--device=velodyne"]) == 0
    assert f"{cut} is cut short" in capsys.readouterr().out
    with open_run(tmp_path / "run") as run:
        assert sum(len(run.deserialize(m).packets) for m in run.messages("/lidar/packets")) == 29


def test_two_lidars_are_not_mixed(tmp_path, load):
    second = [(ip_packet(udp(data, 2369), "192.0.2.202"), at_ns) for data, at_ns in LIDAR[:5]]
    position = (ip_packet(udp(position_packet(2), 8308)), LIDAR[0][1])
    path = write_pcap(tmp_path / "two.pcap", [position, *PACKETS[:9], *second, *PACKETS[11:]])
    code, message = load(path, "velodyne")
    assert code == 2
    assert "port 2368 from 192.0.2.201" in message
    assert "port 2369 from 192.0.2.202" in message
    facts, _ = load(path, "velodyne", "--port", "2369", "--name", "aft")
    assert facts["streams"] == {"/aft/packets": {"stored": 1, "lost": 0, "lost_packets": 0}}
    assert facts["skipped"] == {"packets of other sources": 29}
    facts, _ = load(path, "velodyne", "--sender", "192.0.2.201")
    assert facts["streams"]["/lidar/packets"]["lost_packets"] == 2
    assert facts["streams"]["/lidar/status"]["stored"] == 1
    assert "no velodyne data on port 9 in it" in load(path, "velodyne", "--port", "9")[1]


def test_a_radars_channel_is_chosen_by_its_port_and_its_fragments_are_joined(tmp_path, load):
    a, b = groups(10), groups(20)
    packets = []
    for index in range(12):
        data, at_ns = spokes(index)
        for (group, port), number in ((a[0], index), (b[0], 100 + index)):
            pieces = fragments(data, port, number, destination=group)[::-1]
            packets += [(piece, at_ns) for piece in pieces[number == 105 :]]
    last = [
        (state_report(2), a[2]),
        (state_report(2), b[2]),
        (beacon("12", [a, b]), ("236.6.7.5", 1)),
    ]
    packets += [(ip_packet(udp(data, to[1]), destination=to[0]), at_ns) for data, to in last]
    path = write_pcap(tmp_path / "radar.pcap", packets)
    assert "2 sources" in load(path, "halo")[1]
    facts, _ = load(path, "halo", "--port", str(b[0][1]))
    assert facts["streams"]["/radar/spokes"] == {"stored": 11, "lost": 1, "lost_packets": 0}
    assert facts["streams"]["/radar/reports"]["stored"] == 2
    assert facts["skipped"]["datagrams with lost fragments"] == 1


def test_tcp_gives_each_byte_once_and_in_order(tmp_path, load):
    text, first = WIND * 20, 2**32 - 100
    pieces = [tcp(text[at : at + 7], first + at) for at in range(0, len(text), 7)]
    pieces[3:5] = pieces[4], pieces[3], tcp(text[10:40], first + 10)
    sent = [tcp(b"", first - 1, dpkt.tcp.TH_SYN), *pieces, pieces[20]]
    path = write_pcap(tmp_path / "a", [(each, START_NS + n * 10**7) for n, each in enumerate(sent)])
    assert b"".join(each.data for each in payloads(path)[0]) == text
    assert load(path, "nmea0183")[0]["streams"]["/nmea0183/wind"]["stored"] == 20
    found, skipped = payloads(
        write_pcap(path, [(each, START_NS) for each in sent[:11] + sent[12:]])
    )
    assert b"".join(each.data for each in found) == text[:63] + text[70:]
    assert skipped == {"TCP bytes missing from the capture": 7}


@pytest.mark.parametrize("link_type", [227, 113])
def test_socketcan_frames_are_decoded(tmp_path, load, link_type):
    can_id, depth = 0x80000000 | 3 << 26 | 128267 << 8 | 35, struct.pack("<BIhB", 0, 1250, 0, 255)
    cooked = bytes(dpkt.sll.SLL(hrd=280, ethtype=0xC)) + can_id.to_bytes(4, "little")
    frame = (cooked if link_type == 113 else can_id.to_bytes(4, "big")) + b"\x08\0\0\0" + depth
    _, run = load(write_pcap(tmp_path / "can", [(frame, START_NS)], link_type), "nmea2000")
    with open_run(run) as opened:
        (message,) = opened.messages("/nmea2000/depth")
        assert (message.stamp_ns, opened.deserialize(message).values[0]) == (START_NS, 12.5)


def test_a_log_without_dates_needs_a_start(tmp_path, load):
    (log := tmp_path / "wind.log").write_bytes(WIND * 3)
    (zipped := tmp_path / "wind.gz").write_bytes(gzip.compress(WIND * 3))
    code, message = load(log, "nmea0183")
    assert (code, str(log) in message, "--start" in message) == (2, True, True)
    facts, run = load(log, "nmea0183", "--start", "2023-11-14T23:13:20+01:00")
    assert load(zipped, "nmea0183", "--start", "2023-11-14 22:13:20")[0] == facts
    with open_run(run) as opened:
        assert opened.streams["/nmea0183/wind"].start_ns == START_NS


@pytest.mark.parametrize(
    ("content", "options", "code", "cause"),
    [
        (b"", "halo", 1, "the file is empty"),
        (WIND, "velodyne", 1, "It holds: a log of NMEA 0183 sentences"),
        (WIND, "kvh", 1, "no kvh data in it"),
        (b"SECRET\n" * 9, "nmea0183", 1, "It holds: a log of an unknown kind"),
        (pcapng(PACKETS), "halo", 1, "Alpha Prime packets (UDP port 2368 from 192.0.2.201"),
        (pcapng([(PACKETS[0][0][:96], START_NS)]), "velodyne", 1, "snapshot length (1)"),
        (pcapng([]) + b"SECRET" * 9, "velodyne", 1, "byte 108: the file is damaged"),
        (b"\x1f\x8bSECRET, and no gzip", "kvh", 1, "gzip compression is damaged"),
        (WIND, "nmea0183 --port 10110", 2, "a plain log"),
        (WIND, "nmea0183 --name 2/a", 2, "a name starts with a letter"),
        (WIND, "nmea0183 --rate-hz 10", 2, "only for --device kvh"),
        (WIND, "kvh --unit gyros=deg", 2, "the keys are gyro,"),
    ],
    ids=range(12),
)
def test_a_wrong_file_or_option_is_explained_and_leaves_no_run(
    tmp_path, load, content, options, code, cause
):
    (path := tmp_path / "capture").write_bytes(content)
    given_code, message = load(path, *options.split())
    assert given_code == code
    assert cause in message
    assert "SECRET" not in message


def test_fragments_that_never_join_take_bounded_memory(tmp_path):
    data = spokes(0)[0]
    firsts = ((fragments(data[:2000], 7000, number)[0], START_NS) for number in range(2000))
    path = write_pcap(tmp_path / "a", firsts)
    tracemalloc.start()
    found, skipped = payloads(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found, skipped) == ([], {"datagrams with lost fragments": 2000})
    assert peak_bytes < path.stat().st_size / 5


MIXED = [
    tcp(WIND, 5),
    tcp(WIND, 90),
    *fragments(bytes(1500), 7, 1),
    ip_packet(udp(beacon("1", []))),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 420), st.integers(0, 255))), st.integers(4))
def test_a_damaged_capture_is_read_or_refused(tmp_path, is_pcapng, edits, size):
    packets, path = [(each, START_NS) for each in MIXED], tmp_path / "capture"
    data = bytearray(pcapng(packets) if is_pcapng else write_pcap(path, packets).read_bytes())
    for at, value in edits:
        data[4 + at] = value
    path.write_bytes(data[:size])
    with suppress(DataError):
        found, _ = payloads(path)
        assert sum(len(each.data) for each in found) < len(data)
        assert bool(Survey(path, found, None, None).contents()) == bool(found)


@pytest.mark.parametrize(
    "name",
    ["halo20_all_ranges", "halo24_dual_range", "halo3_lossy_start_stop", "halo24_doppler_commands"],
)
def test_each_radar_capture_is_imported_whole(captures, load, name):
    path = captures / f"navico-halo/{name}.pcap.gz"
    expected = json.loads(path.with_name(f"{name}.expected.json").read_text())
    found, skipped = payloads(path)
    assert [each.data for each in found] == [data for data, *_ in captured(path)]
    assert len(found) == expected["udp_datagrams"]
    assert skipped["datagrams with lost fragments"] == expected["datagrams_with_lost_fragments"]
    facts, _ = load(path, "halo")
    stored = facts["streams"].get("/radar/spokes", {"stored": 0})["stored"]
    assert 32 * stored == sum(each["spokes"] for each in expected["spoke_streams"].values())
    assert facts["roles"] == ({"radar": "/radar/spokes"} if stored else {})


def test_the_other_captures_are_imported_or_named(captures, load):
    assert "(VLP-32C)" in load(captures / "velodyne/other_model_vlp32c.pcap", "velodyne")[1]
    assert "other data (UDP port 319" in load(captures / "ptp/ptp4l_udp.pcap", "nmea0183")[1]
    facts, _ = load(captures / "kvh-1775/kvh1750_format_a.bin", "kvh", "--rate-hz", "100")
    assert facts["roles"] == {"imu": "/imu/data_raw"}
    assert facts["streams"]["/imu/data_raw"]["stored"] == 1
    assert facts["rejected"]
