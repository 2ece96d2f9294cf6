# ruff: noqa: E501
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.drivers.rig_file import parse_rig, read_rig
from reeds_ros.errors import DataError, UsageError

CONFIG = Path(__file__).parents[2] / "config"
RIG = """\
name: skiff
roles:
  camera: /bow/image
hosts:
  port:
  starboard: {reserve_gb: 20}
devices:
  bow:
    driver: oryx
    host: port
    address: 10.0.0.2
    trigger: {role: leader, line: 1}
    mount:
      xyz_m: [1, 2, 3]
      rpy_deg: [0, 0, 90]
  lidar: {driver: velodyne, host: port}
  ais: {driver: ais, host: starboard, serial: ports/ais}
  deck:
    driver: rtsp
    host: starboard
    url: rtsp://10.0.0.9/video
    user: crew
    password: hunter2
"""


def fault(text):
    with pytest.raises(DataError) as caught:
        parse_rig(text, Path("rig.yaml"))
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


def test_the_reeds_rig_has_the_whole_boat_and_owns_up_to_its_mounts():
    rig = read_rig(CONFIG / "reeds.yaml")
    assert Counter(device.driver for device in rig.devices.values()) == {
        "oryx": 6,
        "velodyne": 2,
        "rtsp": 8,
        "ptp": 3,
        **dict.fromkeys(["halo", "anavs", "kvh", "ais", "airmar", "nmea2000"], 1),
    }
    for host in ("port", "starboard"):
        rates = [each.rate_hz for each in rig.devices_of(host).values() if each.driver == "oryx"]
        assert rates == [91, 91, 40]
    assert rig.placeholder_mounts
    assert not rig.devices["radar"].transmit
    assert len(rig.calibration().cameras) == 6


def test_a_rig_gives_its_calibration_and_hides_its_passwords():
    rig = parse_rig(RIG, Path("/boat/rig.yaml"))
    base_from_optical = rig.calibration().transform("base_link", "bow_optical")
    assert base_from_optical @ [0, 0, 10, 1] == pytest.approx([1, 12, 3, 1])
    assert rig.devices["ais"].serial == Path("/boat/ports/ais")
    assert "hunter2" not in f"{rig} {rig.devices} {yaml.safe_dump(rig.description())}"


def test_a_boat_may_have_any_name():
    assert parse_rig(RIG.replace("skiff", "M/S Vågen"), Path("rig.yaml")).name == "M/S Vågen"


def test_the_host_is_the_one_named_or_the_machine():
    rig = parse_rig(RIG, Path("rig.yaml"))
    assert (rig.choose_host("port", "starboard"), rig.choose_host(None, "port")) == ("port", "port")
    with pytest.raises(UsageError, match="say which this is: port, starboard"):
        rig.choose_host(None, "laptop")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("address", "adress", "line 11, key devices.bow.adress: there is no such key; did you mean 'address'?"),
        ("xyz_m", "xyz", "line 14, key devices.bow.mount.xyz: there is no such key; did you mean 'xyz_m'?"),
        ("reserve_gb", "reserve", "line 6, key hosts.starboard.reserve: there is no such key; did you mean 'reserve_gb'?"),
        ("devices", "device", "line 7, key device: there is no such key; did you mean 'devices'?"),
        ("driver: oryx", "drivr: oryx", "line 9, key devices.bow.drivr: there is no such key; did you mean 'driver'?"),
        ("velodyne", "velodine", "line 16, key devices.lidar.driver: there is no driver 'velodine'; did you mean 'velodyne'?"),
        ("oryx", "ORYX", "did you mean 'oryx'?"),
        ("host: port\n", "host: prot\n", "line 10, key devices.bow.host: there is no host 'prot'"),
        ("    host: port\n", "", "line 8, key devices.bow: the key host is missing; choose from port, starboard"),
        ("leader", "leder", "line 12, key devices.bow.trigger.role: should be 'leader' or 'follower'; did you mean 'leader'?"),
        ("[1, 2, 3]", "[1, .nan, 3]", "line 14, key devices.bow.mount.xyz_m.1: should be a finite number"),
        ("[1, 2, 3]", "[1,5, 2, 3]", "line 14, key devices.bow.mount.xyz_m: has more than 3 items"),
        ("[1, 2, 3]", "[1, 2]", "line 14, key devices.bow.mount.xyz_m.2: the list is too short"),
        ("address", "rate: 5\n    address", "did you mean 'rate_hz'?"),
        ("oryx", "oryx10g71", "did you mean 'oryx'?"),
        ("    address: 10.0.0.2\n", "", "line 8, key devices.bow.address: it is missing"),
        ("  lidar:", "  bow:", "line 16: bow is given twice; the first is on line 8"),
        ("  lidar:", "  lidar-1:", "line 16, key devices.lidar-1: a name starts with a letter"),
        ("  lidar:", "  base_link:", "the boat's own frame"),
        ("  ais:", "  aft: {driver: velodyne, host: port}\n  ais:", "line 17, key devices.aft: lidar already has UDP port 2368"),
        ("velodyne,", "nmea2000, channel: can0, ais: true,", "line 17, key devices.ais.host: all devices that hear AIS must be on one host"),
        ("/bow/image", "/bow/images", "line 3, key roles.camera: no device stores a stream /bow/images for this role; did you mean '/bow/image'?"),
        ("/bow/image", "/lidar/packets", "no device stores a stream /lidar/packets for this role"),
        ("  camera:", "  kamera:", "did you mean 'camera'?"),
        ("  port:\n", "  port:\n  aft:\n", "line 6, key hosts.aft: no device is on this host"),
        ("name:", "format: 2\nname:", "upgrade reeds_ros"),
        ("    user", "\tuser", "line 22: is not valid YAML"),
        ("hunter2", "[hunter2]", "line 23, key devices.deck.password"),
        ("hunter2", "*hunter2", "line 23"),
        ("hunter2", "!hunter2", "line 23"),
        ("hunter2", "!!int hunter2", "is not valid YAML"),
        ("password: hunter2", "password:hunter2", "line 2"),
        ("serial: ports/ais", "serial: a, password:hunter2", "line 17"),
        ("serial: ports/ais", "serial: a,hunter2", "line 17, key devices.ais: there is an unknown key with no value"),
        ("serial: ports/ais", "tcp: '10.0..5:10110'", "line 17, key devices.ais.tcp: should be an address and a port"),
        ("serial: ports/ais", "udp: '10.0.0.5:nmea'", "line 17, key devices.ais.udp: should be an address and a port"),
        ("ports/ais", "~ports/ais", "line 17, key devices.ais.serial: starts with ~"),
        (RIG, "", "should have the keys name, hosts and devices"),
    ],
)  # fmt: skip
def test_a_fault_is_named_with_its_place(old, new, message):
    assert old in RIG
    assert message in fault(RIG.replace(old, new, 1))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("---\n# Skärgård\n\n" + text.replace("\n", "  \n\n").rstrip()).encode(),
        lambda text: text.replace("[1, 2, 3]", "[1e0, '2', +3.]").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, save):
    (path := tmp_path / "rig.yaml").write_bytes(save(RIG))
    assert read_rig(path).description() == parse_rig(RIG, path).description()


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "a: &a [*a]",
        "[" * 100_000,
        "# " * 200_000,
    ],
)
def test_a_file_past_the_limits_is_refused(text):
    assert fault(text).startswith("rig.yaml")


@given(st.integers(0, len(RIG)), st.integers(0, 12), st.text("\n :-[]{},&*<'0a~?", max_size=6))
def test_any_edit_gives_a_rig_or_a_data_error(place, length, new):
    try:
        assert parse_rig(RIG[:place] + new + RIG[place + length :], Path("rig.yaml")).devices
    except DataError as error:
        assert str(error).startswith("rig.yaml")  # noqa: PT017
