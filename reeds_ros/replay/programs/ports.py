"""Keeps an instance's nodes apart from all others, with no privilege and no domain of its own.

A domain id only picks 250 UDP ports, of which discovery uses the first 74, and there are about 120
ids. So the rest of each domain's ports is cut into blocks, and an instance leases one. Its nodes
look for each other in that block alone, on loopback. Their messages go by TCP, which loses no large
frame to a small socket buffer, and leaves nothing in /dev/shm.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from reeds_ros.errors import ReedsError

RMW = "rmw_fastrtps_cpp"
BLOCK_PORTS = 16
_FIRST_PORT, _DOMAIN_PORTS, _DISCOVERY_PORTS = 7400, 250, 74
# The least used first. The ports of the others are the kernel's to hand out, or over 65,535.
_DOMAINS = (*range(231, 214, -1), *range(100, 0, -1))

_LOCATOR = "<locator><udpv4><address>127.0.0.1</address><port>{}</port></udpv4></locator>"
_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>discovery</transport_id>
      <type>UDPv4</type>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>messages</transport_id>
      <type>TCPv4</type>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
      <listening_ports><port>0</port></listening_ports>
      <calculate_crc>false</calculate_crc>
      <check_crc>false</check_crc>
      <enable_tcp_nodelay>true</enable_tcp_nodelay>
      <keep_alive_frequency_ms>0</keep_alive_frequency_ms>
      <!-- SCHED_BATCH, so that it does not preempt the thread that connects: see connections.py.
           The threads that it starts would inherit that. -->
      <accept_thread><scheduling_policy>3</scheduling_policy></accept_thread>
      <default_reception_threads>
        <scheduling_policy>0</scheduling_policy>
      </default_reception_threads>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="reeds_ros" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>discovery</transport_id>
        <transport_id>messages</transport_id>
      </userTransports>
      <defaultUnicastLocatorList><locator><tcpv4>
        <address>127.0.0.1</address><physical_port>0</physical_port><port>0</port>
      </tcpv4></locator></defaultUnicastLocatorList>
      <port><participantIDGain>1</participantIDGain></port>
      <builtin>
        <discovery_config>
          <!-- A process may be stopped between its steps, for any time. -->
          <leaseDuration><sec>1000000</sec></leaseDuration>
          <!-- A newcomer waits for this. The default, 3 s, is a bridge's least patience. -->
          <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
        </discovery_config>
        <!-- Each process takes the first port that is free. -->
        <mutation_tries>{tries}</mutation_tries>
        <metatrafficUnicastLocatorList>{first}</metatrafficUnicastLocatorList>
        <initialPeersList>{block}</initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <!-- What is sent while TCP connects is sent again after a heartbeat, by default only in 3 s. -->
  <data_writer profile_name="reeds_ros_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>200000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
"""


@dataclass(frozen=True)
class Block:
    """It is leased for as long as any process holds `lease_fd`."""

    domain: int
    ports: range
    lease_fd: int

    def is_full(self) -> bool:
        return not any(map(_is_free, self.ports))

    def settings(self, folder: Path) -> dict[str, str | None]:
        """Writes a Fast DDS profile, and returns the variables to set, or with None to unset."""
        locators = [_LOCATOR.format(port) for port in self.ports]
        text = _PROFILE.format(tries=len(locators) - 1, first=locators[0], block="".join(locators))
        (profile := folder / "fastdds.xml").write_text(text, encoding="utf-8")
        return {
            "RMW_IMPLEMENTATION": RMW,
            "RMW_FASTRTPS_PUBLICATION_MODE": "SYNCHRONOUS",
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
            "SKIP_DEFAULT_XML_FILE": "1",
            "ROS_DOMAIN_ID": str(self.domain),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # any other overrides the profile
            "ROS_STATIC_PEERS": None,
            "ROS_LOCALHOST_ONLY": None,
            "ROS_DISCOVERY_SERVER": None,
            "ROS_SECURITY_ENABLE": None,
            "FASTDDS_BUILTIN_TRANSPORTS": None,
            "FASTDDS_ENVIRONMENT_FILE": None,
            "RMW_FASTRTPS_USE_QOS_FROM_XML": None,
        }


@contextmanager
def leased_block() -> Iterator[Block]:
    """A lease is a socket's abstract name, so the kernel frees it when its holders have died."""
    blocks = list(_blocks())
    for domain, ports in blocks:
        with socket.socket(socket.AF_UNIX) as lease:
            try:
                lease.bind(f"\0reeds_ros/ports/{ports[0]}")
            except OSError:
                continue
            if all(map(_is_free, ports)):
                yield Block(domain, ports, lease.fileno())
                return
    raise ReedsError(
        f"this machine has ports for {len(blocks)} unmodified instances at once, and all are "
        "taken; evaluate fewer algorithms or presets at a time"
    )


def _blocks() -> Iterator[tuple[int, range]]:
    for domain in _DOMAINS:
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):  # many processes would reach its blocks
            start = _FIRST_PORT + domain * _DOMAIN_PORTS
            for first in range(start + _DISCOVERY_PORTS, start + _DOMAIN_PORTS, BLOCK_PORTS):
                yield domain, range(first, first + BLOCK_PORTS)


def _is_free(port: int) -> bool:
    with socket.socket(type=socket.SOCK_DGRAM) as trial:
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
