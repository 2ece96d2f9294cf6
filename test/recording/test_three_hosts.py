"""Hosts in network namespaces of their own, which find each other only over a switch."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from boats import REEDS, Anemometer, Running, counts, read, verified, wait_for_more, write_rig
from namespaces import Namespace

from reeds_ros.cli import main

HOSTS = ("port", "starboard", "inertial")
# Discovery multicasts, but only on the switch's cables. Shared memory would go round them.
ON_THE_BOAT = {
    **os.environ,
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
}
# Runs `reeds` with each line's arguments, in a fork, so that all share the cost of the imports.
LAPTOP = """
import json, os, sys
import rosbags.typesys.stores.ros2_jazzy, reeds_ros.cli.rig_command
from reeds_ros.cli import main

for line in sys.stdin:
    output, *words = json.loads(line)
    if not os.fork():
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        code = main(words)
        sys.stdout.flush()
        os._exit(code)  # an exit would cancel ROS's tracing threads, which a fork does not have
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_three_hosts_one_joining_late_make_one_run(tmp_path, program, capsys):
    program("ip")
    with ExitStack() as stack:
        switch = stack.enter_context(Namespace())
        switch.ip("link add switch up type bridge mcast_snooping 0")
        switch.ip("address add 10.42.0.100/24 dev switch")
        namespaces, devices = {}, {}
        for number, host in enumerate(HOSTS, 1):
            namespaces[host] = namespace = stack.enter_context(Namespace())
            switch.join(host, namespace, "eth0")
            switch.ip(f"link set {host} master switch")
            namespace.ip(f"address add 10.42.0.{number}/24 dev eth0")
            with namespace.entered():
                mast = stack.enter_context(Anemometer(10))
            devices[f"{host}_mast"] = {**mast.device, "host": host}
            (tmp_path / host).mkdir()
        (tmp_path / "second_disk").mkdir()
        devices["starboard_mast"]["disk"] = "second_disk"
        rig = write_rig(tmp_path, devices, HOSTS)
        with switch.entered():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            laptop = subprocess.Popen([sys.executable, "-c", LAPTOP], env=ON_THE_BOAT, **pipes)
        stack.enter_context(laptop)

        def boot(host):
            arguments = ("record", tmp_path / host, "--standby", "--config", rig, "--host", host)
            where = {"namespace": namespaces[host], "environment": ON_THE_BOAT}
            recorder = stack.enter_context(Running(tmp_path / f"{host}.log", *arguments, **where))
            recorder.wait_to_say(f"{host}: ")

        def order(*words, timeout_s=30):
            said = tmp_path / "said"
            line = [said, "rig", *words, "--config", rig, "--timeout", timeout_s]
            print(json.dumps(list(map(str, line))), file=laptop.stdin, flush=True)
            return int(laptop.stdout.readline()), said.read_text().splitlines()

        def status():
            reports = json.loads("".join(order("status", "--json")[1]))["reports"]
            return {each["device"] or each["host"]: each for each in reports}

        def wait_for_data(host, run="trip 1"):
            wait_for_more(tmp_path / host / run, f"{host}_mast", f"/{host}_mast/wind")

        boot("port")
        boot("starboard")
        assert order("start", "trip 1", timeout_s=15) == (
            1,
            ["port: records trip 1", "starboard: records trip 1", "inertial: does not answer"],
        )
        assert order("mark", "--scene", "harbour [bold]", "--phase", "leaving")[0] == 0
        wait_for_data("port")
        wait_for_data("starboard")
        boot("inertial")
        wait_for_data("inertial")
        assert order("mark", "--phase", "under way", "--note", "rain")[0] == 0
        reports = status()
        assert {reports[host]["values"]["run"] for host in HOSTS} == {"trip 1"}
        lines = [line for line in order("status")[1] if " run " in line]
        assert ["scene harbour [bold]" in line for line in lines] == [True] * 3
        assert order("start", "trip 2")[1][0] == "port: is recording trip 1; stop that first"

        assert order("stop") == (0, [f"{host}: stopped {tmp_path}/{host}/trip 1" for host in HOSTS])
        code, lines = order("start", "trip 1")
        assert (code, ["never overwritten" in line for line in lines]) == (1, [True] * 3)
        assert {each["message"] for each in status().values()} == {"standing by"}

    parts, whole = [tmp_path / host / "trip 1" for host in HOSTS], tmp_path / "ashore"
    assert main(["offload", *map(str, parts[:2]), str(whole)]) == 0
    capsys.readouterr()
    assert main(["verify", str(whole)]) == 1
    assert "inertial" in "".join(capsys.readouterr())
    assert main(["offload", str(parts[2]), str(whole)]) == 0
    with verified(whole) as run:
        assert run.id == "trip 1"
        for host in HOSTS:
            kept = counts(run, f"{host}_mast")
            assert kept == list(range(max(len(kept), 5)))
        starts_ns = [run.streams[f"/{host}_mast/wind"].start_ns for host in HOSTS]
        assert starts_ns[2] > max(starts_ns[:2])
        assert [(mark.scene, mark.phase, mark.note) for mark in read(run, "/marks")] == [
            ("harbour [bold]", "leaving", ""),
            ("harbour [bold]", "under way", "rain"),
        ]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_of_a_recorder_s_machine_reaches_it(own_network, tmp_path):
    usual = {**os.environ, "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "HOME": "/tmp"}
    own_network.ip("route add default dev lo")
    with Anemometer(10) as mast:
        rig = write_rig(tmp_path, {"mast": mast.device})
        words = "record", tmp_path, "--standby", "--config", rig, "--host", "boat"
        with Running(tmp_path / "log", *words, environment=usual) as recorder:
            recorder.wait_to_say("boat: ")
            # It may still read this checkout, but not write to root's shared memory.
            nobody = ["setpriv", "--reuid=65534", "--inh-caps=+dac_read_search"]
            nobody += ["--ambient-caps=+dac_read_search", *REEDS, "rig", "status", "--config", rig]
            said = subprocess.run(
                [*nobody, "--timeout=30"],
                env=usual | {"ROS_LOG_DIR": "/tmp"},
                capture_output=True,
                text=True,
                timeout=120,
                check=False,
            )
    assert "standing by" in said.stdout, said
