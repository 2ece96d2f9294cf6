import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import UsageError
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.gige_camera_control import Registers
from reeds_ros.simulation.live.rtsp_camera import RtspCamera

FORMAT = FrameFormat(64, 48, 10)


def command(kind, body):
    return struct.pack(">BBHHH", 0x42, 1, kind, len(body), 7) + body


def test_simulated_cameras_are_served_only_on_a_free_loopback_address(own_network):
    with pytest.raises(UsageError, match="loopback"):
        GigeCamera("192.0.2.2", FORMAT)
    with pytest.raises(UsageError, match="loopback"):
        RtspCamera("rtsp://192.0.2.2/video", (64, 48), 10)
    with GigeCamera("127.0.0.2", FORMAT), pytest.raises(UsageError, match="in use"):
        GigeCamera("127.0.0.2", FORMAT).__enter__()


@given(
    st.sampled_from([0x80, 0x82, 0x84, 0x86]) | st.integers(0, 0xFFFF),
    st.sampled_from([0x938, 0xA00, 0xD04]) | st.integers(0, 2**32 - 1),
    st.binary(max_size=8),
    st.integers(0, 20),
)
def test_no_command_raises_or_takes_the_camera_from_its_controller(kind, address, rest, length):
    written, first = [], ("127.0.0.1", 1)
    registers = Registers(FORMAT, "0", written.append)
    registers.answer(command(0x82, struct.pack(">II", 0xA00, 2)), first)
    answer = registers.answer(command(kind, address.to_bytes(4) + rest)[:length], ("127.0.0.1", 2))
    assert (answer is None) == (length < 8)
    assert (registers.controller, written) == (first, [])
