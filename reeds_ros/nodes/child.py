"""How a node that an evaluation starts begins and ends."""

import gc
import json
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reeds_ros.errors import ReedsError
from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError
from reeds_ros.lending.confinement import end_with_parent
from reeds_ros.nodes.context import ros_running
from reeds_ros.replay.records import Control, pack_error

Work = Callable[[Channel, dict[str, Any], Channel], None]


def run_as_child(work: Work, parent_pid: str, control_fd: str, peer_fd: str) -> None:
    """Calls `work(control, plan, peer)`, and tells the parent how it went."""
    gc.freeze()  # all that was imported, which each full collection and the exit would go through
    # Fast DDS leaves files in /dev/shm unless it is shut down, so end by an exception.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    end_with_parent(int(parent_pid), signal.SIGTERM)
    control = Channel.from_fd(int(control_fd), PATIENCE_S)
    peer = Channel.from_fd(int(peer_fd), PATIENCE_S)
    with ros_running(), suppress(KeyboardInterrupt, ClosedError):
        try:
            _work_and_report(work, control, peer)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _work_and_report(work: Work, control: Channel, peer: Channel) -> None:
    try:
        work(control, json.loads(control.receive().body), peer)
    except ClosedError:
        pass  # The other node has died, which the parent sees for itself.
    except (ReedsError, OSError) as error:
        control.send(Control.ERROR, pack_error(error))
    else:
        control.send(Control.FINISHED)
        return
    control.receive()  # Leaving before the parent says so would look like a second fault.
