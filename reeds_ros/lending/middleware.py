"""Keeps Fast DDS from hanging a process that leaves ROS.

With a process's last node, Fast DDS waits without a limit for its discovery callbacks to end. As
the ROS wheels compile it, that deadline overflows, and the wait spins without giving up the lock
that a callback needs. So if another node comes or goes at that moment, the process spins for ever,
and holds the GIL. The same wait with a limit is sound, and no callback begins after it.
"""

import ctypes
import os
from typing import Any

from reeds_ros.lending.rendezvous import domain_id

_LIBRARY = "libfastrtps.so.2.14"
# DomainParticipantFactory::get_instance and ::lookup_participant; DomainParticipant::set_listener
_FACTORY = "_ZN8eprosima7fastdds3dds24DomainParticipantFactory12get_instanceEv"
_PARTICIPANT = "_ZNK8eprosima7fastdds3dds24DomainParticipantFactory18lookup_participantEj"
_SET_LISTENER = (
    "_ZN8eprosima7fastdds3dds17DomainParticipant12set_listenerEPNS1_25DomainParticipantListenerE"
    "NSt6chrono8durationIlSt5ratioILl1ELl1EEEE"
)
_PATIENCE_S = 60


def destroy_last(*nodes: Any) -> None:  # noqa: ANN401
    stop_discovery()
    for node in nodes:
        node.destroy_node()


def stop_discovery() -> None:
    """Call before the last node is destroyed. With any other middleware it does nothing."""
    try:
        library = ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD)
        factory, lookup = library[_FACTORY], library[_PARTICIPANT]
        set_listener = library[_SET_LISTENER]
    except (OSError, AttributeError):
        return
    factory.restype = lookup.restype = ctypes.c_void_p
    if participant := lookup(ctypes.c_void_p(factory()), domain_id()):
        set_listener(ctypes.c_void_p(participant), None, ctypes.c_long(_PATIENCE_S))
