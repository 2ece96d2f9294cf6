"""The short form of the fault campaign: one fault in each part."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

CAMPAIGN = Path(__file__).parents[1] / "bench" / "faults.py"
PARTS = {"recording", "recovery", "offload", "transcoding", "evaluation", "service"}


@pytest.mark.usefixtures("sandbox", "own_network")
def test_no_fault_loses_anything_hangs_or_leaves_a_process():
    command = [sys.executable, CAMPAIGN, "--count", "6", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    figures = {row["name"]: row["value"] for row in json.loads(done.stdout)}
    assert figures["hit a running process"] == 6
    assert {name.partition(":")[0] for name in figures if ":" in name} == PARTS
