"""Finds the command's module, runs it, and turns errors into messages and exit codes.

A command's module has `add_arguments(parser)` and `run(arguments) -> int`. Only the module of the
command given is imported, so that `reeds info` does not pay for OpenCV.
"""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from reeds_ros import __version__
from reeds_ros.cli.exits import exit_code_of

COMMANDS = {
    "demo": "simulate a short voyage and evaluate the baselines on it",
    "doctor": "check a host's sensors, clock, network and disks before a trip",
    "record": "record a host's devices into a run",
    "rig": "start, stop, mark and check the recording on all hosts",
    "recover": "make a run whole after a crash or a power cut",
    "offload": "copy a run's parts to another disk, merge and verify them",
    "simulate": "write a simulated run with exact truth",
    "import": "turn a public data set into a run",
    "info": "list a run's streams",
    "verify": "read a whole run and check every checksum and count",
    "transcode": "copy a run with its frames in another lossless codec",
    "export": "write part of a run as a bag, a preview, a video, pictures or a trajectory",
    "calibrate": "find a run's lenses, mounts and time offsets from what it recorded",
    "truth": "compute a run's true poses from GNSS and IMU, and depth and flow from lidar",
    "annotate": "label a run's ships from AIS and lidar; import, export and publish labels",
    "replay": "play a run to nodes that are started by hand",
    "tasks": "list the tasks, with their inputs, outputs and metrics",
    "evaluate": "replay runs to algorithms and score them",
    "rescore": "score an evaluation's stored outputs against newer truth",
    "compare": "set results side by side, and find regressions",
    "score": "score a file of results against a file of truth",
    "serve": "run the benchmark service: submissions, evaluations and leaderboards",
    "ingest": "verify a run and register it with a service",
    "account": "make an account on a service, or change its role or password",
    "site": "write a service's leaderboards as a static site",
    "submit": "send an algorithm to a service, or try it in its sandbox here",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A polite kill cleans up as Ctrl-C does. Shells start background jobs with SIGINT ignored.
    endings = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        endings.append(signal.SIGHUP)
    previous = {each: signal.signal(each, signal.default_int_handler) for each in endings}
    try:
        work = partial(_run, words, owns_process=argv is None)
        return exit_code_of(work, " ".join(["reeds", *words[:1]]))
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _run(words: list[str], *, owns_process: bool) -> int:
    parser = argparse.ArgumentParser(prog="reeds", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"reeds_ros {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = import_module(f"reeds_ros.cli.{name}_command")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    arguments = parser.parse_args(words)
    if owns_process:
        gc.freeze()  # all that was imported, which the exit would go through: a tenth of a start
    return int(arguments.run_command(arguments))
