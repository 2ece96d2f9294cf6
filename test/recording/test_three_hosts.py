"""Hosts in network namespaces of their own, which find each other only over a switch."""

import os
from contextlib import ExitStack

from boats import (
    Anemometer,
    Running,
    counts,
    read,
    reeds,
    status,
    verified,
    wait_for_more,
    write_rig,
)
from namespaces import Namespace

HOSTS = ("port", "starboard", "inertial")
# Discovery multicasts, but only on the switch's cables. Shared memory would go round them.
ON_THE_BOAT = {
    **os.environ,
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
}


def test_three_hosts_one_joining_late_make_one_run(tmp_path, program):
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
                mast = stack.enter_context(Anemometer())
            devices[f"{host}_mast"] = {**mast.device, "host": host}
            (tmp_path / host).mkdir()
        (tmp_path / "second_disk").mkdir()
        devices["starboard_mast"]["disk"] = "second_disk"
        rig = write_rig(tmp_path, devices, HOSTS)
        laptop = {"namespace": switch, "environment": ON_THE_BOAT}

        def boot(host):
            arguments = ("record", tmp_path / host, "--standby", "--config", rig, "--host", host)
            where = {"namespace": namespaces[host], "environment": ON_THE_BOAT}
            recorder = stack.enter_context(Running(tmp_path / f"{host}.log", *arguments, **where))
            recorder.wait_to_say(f"{host}: ")

        def order(*words, timeout_s=30):
            done = reeds("rig", *words, "--config", rig, "--timeout", timeout_s, **laptop)
            return done.returncode, done.stdout.splitlines()

        def wait_for_data(host, run="trip 1"):
            wait_for_more(tmp_path / host / run, f"{host}_mast", f"/{host}_mast/wind")

        boot("port")
        boot("starboard")
        assert order("start", "trip 1", timeout_s=8) == (
            1,
            ["port: records trip 1", "starboard: records trip 1", "inertial: does not answer"],
        )
        assert order("mark", "--scene", "harbour [bold]", "--phase", "leaving")[0] == 0
        wait_for_data("port")
        wait_for_data("starboard")
        boot("inertial")
        wait_for_data("inertial")
        assert order("mark", "--phase", "under way", "--note", "rain")[0] == 0
        reports = status(rig, **laptop)
        assert {reports[host]["values"]["run"] for host in HOSTS} == {"trip 1"}
        assert all("scene harbour [bold]" in line for line in order("status")[1] if " run " in line)
        assert order("start", "trip 2")[1][0] == "port: is recording trip 1; stop that first"

        assert order("stop") == (0, [f"{host}: stopped {tmp_path}/{host}/trip 1" for host in HOSTS])
        code, lines = order("start", "trip 1")
        assert (code, ["never overwritten" in line for line in lines]) == (1, [True] * 3)
        assert {each["message"] for each in status(rig, **laptop).values()} == {"standing by"}

    parts, whole = [tmp_path / host / "trip 1" for host in HOSTS], tmp_path / "ashore"
    assert reeds("offload", *parts[:2], whole).returncode == 0
    assert "inertial" in (done := reeds("verify", whole)).stdout + done.stderr
    assert done.returncode == 1
    assert reeds("offload", parts[2], whole).returncode == 0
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
