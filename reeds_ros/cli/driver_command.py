"""`ros2 run reeds_ros driver`: records and publishes one device of a rig."""

import argparse
from dataclasses import replace
from pathlib import Path

from reeds_ros.cli.record_command import record_host
from reeds_ros.cli.terminal import positive
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.errors import UsageError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder to create; its name is the run's id")
    add("--config", type=Path, required=True, metavar="FILE", help="the rig file")
    add("--device", required=True, metavar="NAME", help="which of the rig's devices")
    add("--seconds", type=positive, metavar="S", help="stop this long after the driver is up")
    add("--resume", action="store_true", help="add to a run that this driver has recorded before")
    parser.set_defaults(standby=False)


def run(arguments: argparse.Namespace) -> int:
    rig, name = read_rig(arguments.config), arguments.device
    if name not in rig.devices:
        raise UsageError(f"{rig.path} has no device {name!r}; {suggest(name, rig.devices)}")
    host = rig.devices[name].host
    kept = (name, rig.ptp_of(host))  # without the watcher, no stamp could claim a locked clock
    alone = replace(
        rig,
        hosts={host: rig.hosts[host]},
        devices={each: rig.devices[each] for each in kept if each},
        roles={role: topic for role, topic in rig.roles.items() if topic.startswith(f"/{name}/")},
    )
    return record_host(alone, host, arguments)
