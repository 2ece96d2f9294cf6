"""What the fixtures in stored/ hold, as plain values: read when they are made, and in each test."""

import hashlib
import tarfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace

import numpy as np
from pydantic import BaseModel

from reeds_ros.annotation.store import label_versions, read_labels
from reeds_ros.calibration.findings import read_findings
from reeds_ros.log.versions import versions

PASSWORD = "the password of a fixture"
_FEW = 16


def unpacked(archive, parent):
    with tarfile.open(archive) as opened:
        opened.extractall(parent, filter="data")
    return parent / archive.name.partition(".")[0]


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def plain(value):
    """Fit for JSON. A large array is its type, its shape and the hash of its values."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {name: plain(value[name]) for name in value.dtype.names}
        if value.size > _FEW:
            return f"{value.dtype} {value.shape} {digest(value.tobytes())}"
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        own = {each.name: getattr(value, each.name) for each in fields(value)}
        return plain({k: v for k, v in own.items() if not (k.startswith("_") or callable(v))})
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def recorded_contents(run):
    names = "id", "simulated", "start_ns", "end_ns", "roles", "missing_hosts"
    hashes = "revision", "calibration_hash", "truth_hash"
    contents = {name: getattr(run, name) for name in (*names, *hashes)} | {
        "streams": {topic: _stream(run, topic) for topic in run.streams},
        "gaps": list(run.gaps()),
        "frames": {
            topic: [(replace(frame, message=None), pixels) for frame, pixels in run.frames(topic)]
            for topic in run.calibration.cameras
        },
        "calibration": run.calibration,
    }
    return plain(contents)


def run_contents(run):
    truth = run.truth()
    contents = recorded_contents(run) | {
        "clouds": list(run.clouds("/points")),
        "findings": [read_findings(each) for each in versions(run.path / "calibration")],
        "truth": truth,
        "maps": [[each.load(n) for n in range(len(each.stamps_ns))] for each in truth.maps],
        "labels": [read_labels(each, truth.poses) for each in label_versions(run.path)],
        "published": [each.name for each in label_versions(run.path, published=True)],
    }
    return plain(contents)


def _stream(run, topic):
    messages = list(run.messages([topic]))
    return {
        "facts": run.stream(topic),
        "unlocked": run.unlocked_spans(topic),
        "stamps": np.array(list(run.stamps(topic))),
        "data": digest(b"".join(each.data for each in messages)),
        "last": run.deserialize(messages[-1]) if messages else None,
    }


def scores(row):
    """Of an entry of result.json. Those of the machine that scores it again are not among them."""
    keys = "status", "preset", "frames_offered", "frames_answered", "frames_scored", "metrics"
    return {key: row[key] for key in keys}
