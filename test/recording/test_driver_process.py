"""A driver's process that cannot be started at first."""

import time
from multiprocessing.context import ForkProcess, ForkServerProcess

from reeds_ros.drivers.sink import Clock
from reeds_ros.recording.driver_process import DriverProcess
from reeds_ros.recording.status import ClockSince, Plan


def test_a_driver_is_started_again_if_the_server_that_forks_it_dies(tmp_path, monkeypatch):
    def server_dies(_process):
        raise EOFError("unexpected EOF")

    clock = ClockSince(since_ns=time.time_ns(), clock=Clock())
    places = {"rig_path": tmp_path, "run": tmp_path}
    plan = Plan(**places, rig_text="", device="mast", ais_key=b"", host_clock=clock, cause="")
    monkeypatch.setattr(ForkServerProcess, "start", server_dies)
    process = DriverProcess("operator:eq", plan)
    process.tend(clock)
    assert (process.status.problem, process.restarts) == ("its driver could not be started", 0)
    assert process.has_ended()

    # A plain fork, since the server would outlive the test.
    monkeypatch.setattr(ForkServerProcess, "_Popen", staticmethod(ForkProcess._Popen))
    monkeypatch.setattr(ForkServerProcess, "start", ForkProcess.start)
    process.tend(clock)
    process.close()
    process._process.join(60)
    assert process.restarts == 1
