"""Made-up lidar and radar traffic, written from the formats' descriptions, and a mock radar."""

import gzip
import select
import socket
import struct
import threading

import dpkt
import numpy as np

START_NS = 1_700_000_000 * 10**9  # 800 s past an hour
PERIOD_US = 165.825
SPOKE_NS = 1_000_000
DISCOVERY = ("236.6.7.5", 6878)


def lidar_packet(index, *, start_ns=START_NS, period_us=PERIOD_US, dual=False, clock_error_us=0):
    """Packet `index` of a unit that turns at 600 rpm from zero, and when it arrives."""
    since_us = index * period_us
    jitter_us = index * 7 % 3 - 1 if index else 0
    time_us = start_ns // 1000 + round(since_us) + jitter_us
    blocks = b""
    for block in range(12):
        bank, sequence = (block // 2, 0) if dual else (block % 4, block // 4)
        azimuth = round((since_us + sequence * period_us / 3) * 0.36) % 36000
        echo = struct.pack("<HB", 2500 + (dual and block < 4 and block % 2 * 500), index % 256)
        head = struct.pack("<BBH", 0xFF, 0xEE - 0x11 * (bank % 4), azimuth)
        blocks += head + echo * 32 if bank < 4 else bytes(100)
    past_hour_us = (time_us + clock_error_us) % 3_600_000_000
    tail = struct.pack("<IBB", past_hour_us, 0x39 if dual else 0x37, 0xA1)
    return blocks + tail, (time_us + 300) * 1000


def lidar_packets(indices, **options):
    return [lidar_packet(index, **options) for index in indices]


def position_packet(pps, sentence=b"", *, shutdown=0):
    packet = bytearray(512)
    packet[0xBB:0xBD], packet[0xCA], packet[0xCB] = (41, 47), pps, shutdown
    packet[0xCE : 0xCE + len(sentence)] = sentence
    return bytes(packet)


def spokes(index, *, samples=None, small=4000, first_angle=0):
    """Datagram `index` of a radar with 1 ms from spoke to spoke, and when it arrives."""
    data = bytes([1, 0, 0, 0, 0, 32, 0, 2])
    for spoke in range(32 * index, 32 * index + 32):
        angle = (first_angle + 2 * spoke) % 4096
        data += struct.pack("<BB6H10x", 24, 2, spoke % 4096, 0x4400, 0x80, angle, 0x8000, small)
        row = np.full(1024, index % 16, np.uint8) if samples is None else samples(angle)
        data += (row[0::2] | row[1::2] << 4).tobytes()
    return data, START_NS + (32 * index + 31) * SPOKE_NS


def state_report(state):
    return bytes([1, 0xC4, state]).ljust(18, b"\0")


def groups(number):
    """Of spokes, commands and reports."""
    return [(f"236.6.9.{number + role}", 7000 + number + role) for role in range(3)]


def beacon(serial, channels):
    """`channels` has the groups of A and perhaps B. A service of another kind comes first."""
    services = [(0x12, 2, groups(90)), *((0x10, n, each) for n, each in enumerate(channels, 1))]
    data = struct.pack("<2s16s4s2xH", b"\x01\xb2", serial.encode(), bytes(4), len(services))
    for kind, number, endpoints in services:
        data += struct.pack("<HBBH", kind, 0x20, number, len(endpoints))
        for role, (group, port) in enumerate(endpoints, 0x10):
            data += struct.pack("<I", role) + socket.inet_aton(group) + port.to_bytes(2, "big")
    return data


def multicast_socket(interface="127.0.0.1", joined=None):
    made, address = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), socket.inet_aton(interface)
    made.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, address)
    if joined:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind(joined)
        membership = socket.inet_aton(joined[0]) + address
        made.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return made


class MockRadar:
    """Answers discovery and one channel's commands. Make it only inside a network namespace."""

    def __init__(self, answer, channel, *, state=1, obeys=True, interface="127.0.0.1"):
        self.answer, self.state, self.obeys = answer, state, obeys
        self.spokes_group, commands, self.reports_group = channel
        self.commands = []
        self._discovery = multicast_socket(interface, DISCOVERY)
        self._commands = multicast_socket(interface, commands)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def send(self, data, group):
        self._discovery.sendto(data, group)

    def set_state(self, state):
        self.state = state
        self.send(state_report(state), self.reports_group)

    def _serve(self):
        sockets = [self._discovery, self._commands]
        while (ready := select.select(sockets, [], [], 0.02)[0]) or not self._stop.is_set():
            for each in ready:
                data = each.recv(1000)
                if data == b"\x01\xb1":
                    self.send(self.answer, DISCOVERY)
                elif each is self._commands:
                    self.commands.append(data.hex())
                    if self.obeys and data[:2] in (b"\x01\xc1", b"\x04\xc2"):
                        self.set_state(1 + data[2] if data[0] == 1 else self.state)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(30)
        self._discovery.close()
        self._commands.close()


def captured(path):
    """Each whole UDP datagram as (data, arrival_ns, (address, port)), read without the product."""
    found, parts = [], {}
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        for time_s, frame in dpkt.pcap.Reader(file):
            size, number, flags = struct.unpack_from(">HHH", frame, 16)
            body = parts.pop(number, b"") if flags & 0x1FFF else b""
            if len(body) == (flags & 0x1FFF) * 8:
                body += frame[34 : 14 + size]
                if flags & 0x2000:
                    parts[number] = body
                else:
                    group = socket.inet_ntoa(frame[30:34]), int.from_bytes(body[2:4], "big")
                    found.append((body[8:], round(time_s * 1e6) * 1000, group))
    return found


def ip_packet(segment, sender="192.0.2.201", destination="192.0.2.1", **fields):
    ends = {"src": socket.inet_aton(sender), "dst": socket.inet_aton(destination)}
    protocol = fields.pop("p", 6 if isinstance(segment, dpkt.tcp.TCP) else 17)
    return bytes(dpkt.ip.IP(p=protocol, data=segment, **ends, **fields))


def udp(data, port=2368):
    return dpkt.udp.UDP(sport=50000, dport=port, ulen=8 + len(data), data=data)


def write_pcap(path, packets, link_type=101, order="<"):
    """`packets` are (bytes, stamp_ns). The stamps are kept in nanoseconds."""
    with path.open("wb") as file:
        file.write(struct.pack(f"{order}IHH8xII", 0xA1B23C4D, 2, 4, 1 << 18, link_type))
        for data, stamp_ns in packets:
            file.write(struct.pack(f"{order}4I", *divmod(stamp_ns, 10**9), len(data), len(data)))
            file.write(data)
    return path
