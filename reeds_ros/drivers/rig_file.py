"""Reads a rig file. A fault is named with its line, and never quotes a value that may be secret."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reeds_ros.drivers.catalogue import DRIVERS, driver_class
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.rig import HostSettings, Rig, RigFile
from reeds_ros.drivers.settings import BASE_FRAME, DeviceSettings
from reeds_ros.drivers.tally import TallySink
from reeds_ros.errors import ReedsError, suggest
from reeds_ros.log.carrying import carry, read_source
from reeds_ros.log.documents import read_text
from reeds_ros.log.written_files import Fault, checked, nearest_name, parse_written
from reeds_ros.tasks.roles import ROLES


def read_rig(path: Path) -> Rig:
    return parse_rig(read_text(path), path)


def parse_rig(text: str, path: Path, only: str | None = None) -> Rig:
    """With `only`, that is the one device read, with no other driver and no calibration."""
    return parse_written(text, path, "name, hosts and devices", partial(_build, path, text, only))


def _build(path: Path, text: str, only: str | None, content: dict[str, Any]) -> Rig:
    top = checked(RigFile, content, (), path)
    devices = {
        name: _device(name, entry, top, path)
        for name, entry in top.devices.items()
        if only in (None, name)
    }
    hosts = {name: host or HostSettings() for name, host in top.hosts.items()}
    rig = Rig(
        path, text, top.name, top.simulated, top.placeholder_mounts, top.roles, hosts, devices
    )
    if only is not None:
        return rig
    _check_hosts(rig)
    stored = {
        output.topic: output.type
        for name, device in rig.devices.items()
        for output in driver_class(device.driver)(name, device, TallySink(), Context()).outputs
        if output.stored
    }
    _check_roles(rig, stored)
    return _calibrated(rig, top.calibration, stored) if top.calibration else rig


def _calibrated(rig: Rig, path: Path, topics: Collection[str]) -> Rig:
    try:
        source = read_source(path)
        carried = carry(source, rig.own_calibration(), rig.name, topics, rig.devices)
    except ReedsError as error:
        raise Fault(("calibration",), str(error)) from None
    if len(rig.hosts) > 1 and source.folder.is_relative_to(path / "calibration"):
        cause = (
            "the hosts' copies of a run may differ in their newest version; name the version, "
            f"here {source.folder}"
        )
        raise Fault(("calibration",), cause)
    return replace(rig, source=source, carried=carried)


def _device(name: str, entry: dict[str, object], top: RigFile, path: Path) -> DeviceSettings:
    keys = ("devices", name)
    if name == BASE_FRAME:
        raise Fault(keys, f"{BASE_FRAME} is the boat's own frame; choose another name")
    if len(top.hosts) == 1:
        entry = {"host": next(iter(top.hosts)), **entry}
    for key, choices in (("driver", DRIVERS), ("host", top.hosts)):
        if key not in entry:
            if wrong := [k for k in entry if suggest(k, [key]).startswith("did you")]:
                raise Fault((*keys, wrong[0]), f"there is no such key; did you mean {key!r}?")
            raise Fault(keys, f"the key {key} is missing; {suggest('', choices)}")
        if (value := str(entry[key])) not in choices:
            raise Fault(
                (*keys, key), f"there is no {key} {value!r}; {nearest_name(value, choices)}"
            )
    return checked(driver_class(str(entry["driver"])).Settings, entry, keys, path)


def _check_hosts(rig: Rig) -> None:
    owners: dict[tuple[str, str], str] = {}
    ais_host = None
    for name, device in rig.devices.items():
        for claim in device.claims():
            if (owner := owners.setdefault((device.host, claim), name)) != name:
                raise Fault(("devices", name), f"{owner} already has {claim} on {device.host}")
        if device.hears_ais and (ais_host := ais_host or device.host) != device.host:
            cause = (
                f"all devices that hear AIS must be on one host, here {ais_host}, because the key "
                "of the pseudonyms never leaves a host's memory"
            )
            raise Fault(("devices", name, "host"), cause)
    for host in rig.hosts:
        if not rig.devices_of(host):
            raise Fault(("hosts", host), "no device is on this host")


def _check_roles(rig: Rig, stored: Mapping[str, str]) -> None:
    for role, topic in rig.roles.items():
        if role not in ROLES:
            raise Fault(("roles", role), f"there is no such role; {suggest(role, ROLES)}")
        # The type of another driver's topic is not known until it is seen.
        fitting = [name for name, kind in stored.items() if not kind or kind in ROLES[role].types]
        if topic not in fitting:
            cause = f"no device stores a stream {topic} for this role; {suggest(topic, fitting)}"
            raise Fault(("roles", role), cause)
