"""A sink that keeps all that a driver gives it."""

import time
from collections import Counter, defaultdict
from types import SimpleNamespace

from reeds_ros.log.messages import deserialize


class Listener:
    """`messages` and `shown` are lists by topic. Every live output counts as subscribed."""

    def __init__(self):
        self.messages, self.shown = defaultdict(list), defaultdict(list)
        self.gaps, self.clocks, self.rejected = [], [], Counter()
        self.all_bytes = bytearray()

    def write(self, output, stamp_ns, data, *, key_frame=True, packets=0):
        if not isinstance(data, bytes):
            sequence = len(self.messages[output.topic]) + self.lost(output.topic)
            deferred, data = data, b"".join(data.parts(sequence))
            deferred.release()
        self.all_bytes += data
        self.messages[output.topic].append(deserialize(data, output.type))

    def gap(self, output, span_ns, count, cause, *, packets=0, estimated=False):
        assert count or packets or estimated
        fields = {"count": count, "cause": cause, "packets": packets, "estimated": estimated}
        self.gaps.append(SimpleNamespace(topic=output.topic, span_ns=span_ns, **fields))

    def reject(self, cause, count=1):
        self.rejected[cause] += count

    def clock(self, since_ns, clock):
        self.clocks.append((since_ns, clock))

    def wanted(self, output):
        return True

    def show(self, output, make):
        self.all_bytes += (data := make())
        self.shown[output.topic].append(deserialize(data, output.type))

    def lost(self, topic):
        return sum(gap.count for gap in self.gaps if gap.topic == topic)


def poll_until(driver, done, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while not done():
        assert time.monotonic() < deadline_s, "the driver did not get there in time"
        driver.poll()
