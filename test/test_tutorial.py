"""Does what docs/tutorial.md says, in order, and expects what it shows."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from boats import PATIENCE_S, wait_for

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def scores(table):
    """AP, AP50, AP75 and F1, by the row's other cells but its time."""
    rows = (line.split() for line in table.splitlines() if re.match(r"\d+x\d+@", line))
    return {(*row[:3], row[7], row[9]): [float(cell) for cell in row[3:7]] for row in rows}


def follow(blocks):
    """Returns what the last commands printed."""
    for language, text in blocks:
        if language == "python":
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "sh":
            printed = subprocess.check_output(["bash", "-ec", text], text=True)
        else:
            shown = scores(text)
            assert shown
            # Another CPU may round the simulated pictures differently.
            assert scores(printed) == {row: pytest.approx(shown[row], abs=0.05) for row in shown}
    return printed


def run_in_two_terminals(commands):
    """Returns what the second printed."""
    log = Path("terminal.log")
    with ExitStack() as stack:
        outputs = (None, stack.enter_context(log.open("w")))
        replay, node = (
            stack.enter_context(subprocess.Popen(shlex.split(text), stdout=out, stderr=out))
            for (_, text), out in zip(commands, outputs, strict=True)
        )
        stack.callback(replay.kill)
        stack.callback(node.kill)
        wait_for(lambda: replay.poll() is not None or node.poll() is not None, "the replay's end")
        node.send_signal(signal.SIGINT)
        assert (replay.poll(), node.wait(PATIENCE_S)) == (0, 0), log.read_text()
    return log.read_text()


def test_the_tutorial_works_as_written(tmp_path, monkeypatch, own_network):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    errors = {name: float(n) for name, n in map(str.split, follow(BLOCKS[:-2]).splitlines())}
    assert errors["false_positives"] > errors["missed"]
    report = Path("second/report.html").read_text()
    for part in ("Leaders", "Accuracy", "Robustness", "Cost", "Sample frames"):
        assert f"| {part} |" in PAGE
        assert re.search(f"<h[23]>{part}", report)
    assert re.search(r"boats in view: [1-9]", run_in_two_terminals(BLOCKS[-2:]))
