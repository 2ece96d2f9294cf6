"""Made-up maps, as functions of a pixel's ray, and runs and outputs that hold them."""

import json

import numpy as np
from scoring_fixtures import PERIOD_NS, SIZE, START_NS, TOPIC, frame_step, instance, make, stamps

from reeds_ros.log.messages import header_message, serialize
from reeds_ros.truth import MapKind, MapTruth

_ENCODINGS = {("float32", 2): "32FC1", ("float32", 3): "32FC2", ("uint16", 2): "16UC1"}


def expected(data, folder):
    cases = json.loads((data / folder / "expected.json").read_text())["cases"]
    return {case["name"]: case["figures"] for case in cases}


def image(stamp_ns, values):
    height, width = values.shape[:2]
    encoding = _ENCODINGS.get((values.dtype.name, values.ndim), "mono8")
    data = np.frombuffer(values.tobytes(), np.uint8)
    header = header_message(int(stamp_ns), "camera")
    return make("sensor_msgs/Image", header, height, width, encoding, 0, len(data) // height, data)


def output(message):
    return message.__msgtype__, serialize(message)


def play(name, task, answers, *, stamps_ns=None, size=SIZE, preset="source@native", **options):
    """An instance, and a step for each answer, of which None is silence."""
    stamps_ns = stamps(len(answers)) if stamps_ns is None else stamps_ns
    steps = [
        frame_step(stamp_ns, *([] if values is None else [output(image(stamp_ns, values))]))
        for stamp_ns, values in zip(stamps_ns, answers, strict=True)
    ]
    described = instance(name, task, preset, size=size)
    described.options.update(options)
    return described, steps


def maps(kind, values, first=0):
    """Of consecutive frames. A flow leads to its frame from the one before."""
    stamps_ns = START_NS + PERIOD_NS * (first + np.arange(len(values)))
    from_ns = stamps_ns - PERIOD_NS if kind == "flow" else None
    return MapTruth(MapKind(kind), TOPIC, stamps_ns, values.__getitem__, "made up", from_ns)


def flat(value, *channels):
    return np.full((*SIZE[::-1], *channels), value, np.float32)


def slope(low, high):
    """From the top row to the bottom one."""
    return flat(1) * np.linspace(low, high, SIZE[1], dtype=np.float32)[:, np.newaxis]
