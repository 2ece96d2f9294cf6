"""The messages between a lender and a borrower. docs/loans.md describes them."""

import struct
from collections.abc import Iterable
from enum import IntEnum

from reeds_ros.lending.channel import ProtocolError

VERSION = 1
MAX_LOANS_PER_INPUT = 8
# A node started by hand pairs its cameras' frames itself, and holds these few while it does.
MAX_UNPAIRED = 4
MAX_LIVE_LOANS = MAX_LOANS_PER_INPUT + MAX_UNPAIRED
MAX_OUTPUT_BYTES = 1 << 26  # of one step
MAX_SUBSCRIPTIONS = 64  # of one instance
MAX_PROMPT_FRAMES = 2
NO_TIMER = (1 << 63) - 1
MIN_TIMER_SPACING_NS = 1_000_000


class Kind(IntEnum):
    # From the borrower.
    HELLO = 1
    CREATED = 2
    DONE = 3
    FAILED = 4
    DESCRIBED = 5
    # From the lender.
    WELCOME = 16
    CREATE = 17
    POOL = 18
    CONNECT = 19
    TOUCH = 20
    STEP = 21
    DESCRIBE = 22
    SLOT = 23


# pool, slot, bytes
TOUCH = struct.Struct("<IIQ")
# instance, kind of step, subscription, clock_ns; then a descriptor for each of its roles
STEP = struct.Struct("<IHHq")
# slot, bytes of the CDR message that follows, bytes lent, stamp_ns, sequence, exposure_s, gain_db
# A prompt's lends nothing: `sequence` counts its frames, whose descriptors follow its message.
DESCRIPTOR = struct.Struct("<IIQqQdd")
# when the next timer is due, releases that follow; then outputs to the end
DONE = struct.Struct("<qI")
IDLE = DONE.pack(NO_TIMER, 0)
# input, slot
RELEASE = struct.Struct("<II")
# bytes of the type's name and of the CDR message that follow
_OUTPUT = struct.Struct("<II")


def too_many_loans(name: str) -> str:
    return (
        f"it holds more than {MAX_LOANS_PER_INPUT} loans of {name}; "
        "copy what it keeps for longer, in Python with frame.pixels.copy()"
    )


def output_parts(type_name: str, data: bytes) -> tuple[bytes, bytes]:
    """To be sent one after the other."""
    name = type_name.encode()
    return _OUTPUT.pack(len(name), len(data)) + name, data


def unpack_outputs(packed: bytes | memoryview) -> tuple[tuple[str, bytes], ...]:
    """Each is copied, which aligns the arrays in it."""
    outputs, end = [], 0
    while end < len(packed):
        if end + _OUTPUT.size > len(packed):
            raise ProtocolError("an output's header is cut short")
        name_bytes, data_bytes = _OUTPUT.unpack_from(packed, end)
        name_start = end + _OUTPUT.size
        data_start = name_start + name_bytes
        end = data_start + data_bytes
        if end > len(packed) or name_bytes > 255:
            raise ProtocolError("an output is longer than the message that carries it")
        name = str(packed[name_start:data_start], errors="replace")
        outputs.append((name, bytes(packed[data_start:end])))
    return tuple(outputs)


def unpack_done(body: bytes) -> tuple[int, Iterable[tuple[int, int]], memoryview]:
    """The next timer, the (input, slot) pairs released, and the outputs, still packed."""
    if len(body) < DONE.size:
        raise ProtocolError("DONE is cut short")
    next_timer_ns, releases = DONE.unpack_from(body)
    end = DONE.size + releases * RELEASE.size
    if not 0 <= len(body) - end <= MAX_OUTPUT_BYTES:
        raise ProtocolError(f"DONE is cut short, or has over {MAX_OUTPUT_BYTES} bytes of outputs")
    return next_timer_ns, RELEASE.iter_unpack(body[DONE.size : end]), memoryview(body)[end:]
