"""`reeds submit`: sends an algorithm to a service, or tries it here first."""

import argparse
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reeds_ros.cli.result_tables import exit_code, print_result
from reeds_ros.cli.terminal import positive, print_json, print_table
from reeds_ros.errors import ReedsError, UsageError, printable
from reeds_ros.evaluation.checking import check
from reeds_ros.log.files import refuse_existing
from reeds_ros.presets import Preset
from reeds_ros.scoring.tables import figure, status_of
from reeds_ros.scoring.work_files import main_value
from reeds_ros.service.client import Client
from reeds_ros.submission.packing import Packed, pack

_POLL_S, _LOG_LINES = 1.0, 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, many = parser.add_argument, dict[str, Any](action="append", default=[])
    add("source", nargs="?", default=".", metavar="SOURCE", help="a folder, a file or a git URL")
    add("--commit", metavar="HASH", help="of the repository, with all 40 digits")
    add("--manifest", type=Path, metavar="FILE", help="in place of the source's reeds.yaml")
    add("--file", **many, type=Path, metavar="FILE", help="weights or a rootfs; may be repeated")
    add("--server", metavar="URL", help="the service; REEDS_TOKEN holds your token")
    add("--wait", type=positive, metavar="S", help="wait up to this long for the results")
    add("--json", action="store_true", help="print only JSON")
    add = parser.add_argument_group("without a service").add_argument
    add("--check", action="store_true", help="build and run it in the same sandbox, here")
    add("--run", type=Path, metavar="RUN", help="default: a short simulated one")
    add("--preset", **many, metavar="PRESET", help="default: all that the run can fill")
    add("--out", type=Path, metavar="DIR", help="keep the results and the logs in this new folder")


def run(arguments: argparse.Namespace) -> int:
    if arguments.check == bool(arguments.server):
        raise UsageError("give either --server URL to submit it, or --check to try it here")
    if not arguments.check and (arguments.run or arguments.preset or arguments.out):
        raise UsageError("--run, --preset and --out go with --check")
    if not (arguments.check or (token := os.environ.get("REEDS_TOKEN", "").strip())):
        raise UsageError(f"set REEDS_TOKEN to a token from {arguments.server.rstrip('/')}/account")
    with TemporaryDirectory(prefix="reeds-") as name:
        own = arguments.commit, arguments.manifest, arguments.file
        packed = pack(arguments.source, *own, scratch := Path(name))
        if arguments.check:
            return _check(packed, arguments, scratch)
        return _submit(Client(arguments.server, token), packed, arguments)


def _check(packed: Packed, arguments: argparse.Namespace, scratch: Path) -> int:
    refuse_existing(out := arguments.out or scratch / "out")
    presets = [str(Preset.parse(name)) for name in arguments.preset]
    try:
        result = check(packed, arguments.run, presets, out, scratch, _note)
    except ReedsError:
        _show_end(out / "logs" / "reeds.build.log")
        raise
    if exit_code(result):
        _show_end(out / result["results"][0]["log"])
    if arguments.json:
        print_json(result)
    else:
        print_result(result, arguments.out)
    return exit_code(result)


def _submit(client: Client, packed: Packed, arguments: argparse.Namespace) -> int:
    it = client.submit(packed.source, packed.files)
    if not arguments.json:
        print(f"Submitted as #{it['id']}: {client.url}/algorithms/{it['id']}", flush=True)
    deadline_s = time.monotonic() + (arguments.wait or 0)
    while not it["is_settled"] and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)
        it = client.submission(it["id"])
    if arguments.json:
        print_json(it)
    elif lines := [line for each in it["evaluations"] for line in _lines(each)]:
        print_table(it["name"], ("Run", "Preset", "Score", "ms/frame", "Status"), lines)
    return _outcome(it, arguments.wait) if arguments.wait else 0


def _lines(evaluation: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    def told(status: str, reason: str | None) -> str:
        return f"{status}: {reason}" if reason else status

    run_name = evaluation["run_name"]
    for row in evaluation["results"]:
        figures = figure(main_value(row)), figure(row["cost"]["mean_ms"])
        yield run_name, row["preset"] or "-", *figures, told(status_of(row), row["reason"])
    if not evaluation["results"]:
        reason = "it lacks an input" if evaluation["state"] == "skipped" else evaluation["reason"]
        yield run_name, "-", "-", "-", told(evaluation["state"], reason)


def _outcome(it: dict[str, Any], waited_s: float) -> int:
    statuses = {row["status"] for each in it["evaluations"] for row in each["results"]}
    if it["state"] == "failed":
        raise ReedsError(printable(f"it could not be built: {it['reason']}"))
    if it["state"] == "stopped":
        raise ReedsError("an admin has stopped it")
    if not it["is_settled"]:
        raise ReedsError(f"it has not ended after {waited_s:g} s, and goes on at the service")
    if not statuses:
        raise ReedsError("it is built, but nothing was scored: no run open to it could do that yet")
    return int(statuses != {"ok"} or any(each["state"] == "failed" for each in it["evaluations"]))


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _show_end(log: Path) -> None:
    if log.exists():
        with log.open(encoding="utf-8", errors="replace") as file:
            for line in deque(file, _LOG_LINES):
                _note(line.rstrip())
