"""Message types as a bag defines them, which may be unknown here or differ from Jazzy's."""

from typing import TYPE_CHECKING

from reeds_ros.log import messages
from reeds_ros.log.messages import Definition

if TYPE_CHECKING:
    from rosbags.interfaces.typing import Typesdict
    from rosbags.typesys.store import Typestore

MSG_ENCODINGS = ("ros1msg", "ros2msg")

_HEADER = "std_msgs/msg/Header"


def store_for(type_name: str, definition: Definition | None) -> "Typestore":
    """Prefers the standard classes, where their fields are the bag's. Raises ValueError."""
    from rosbags.typesys import Stores, get_typestore

    standard = messages.typestore(type_name)
    if definition is None or definition.encoding not in MSG_ENCODINGS:
        if standard is None:
            raise ValueError(f"{type_name} is not a standard type, and the bag has no .msg for it")
        return standard
    if standard and definition.type_hash == messages.definition(type_name).type_hash:
        return standard
    try:
        types = _parsed(type_name, definition)
        if standard and all(
            name in standard.fielddefs and _wire(types, name) == _wire(standard.fielddefs, name)
            for name in types
        ):
            return standard
        store = get_typestore(Stores.EMPTY)
        # The ROS 1 definitions leave out the types of times and durations.
        store.register({**_standard("Time"), **_standard("Duration"), **types})
        store.get_msgdef(type_name)
    except Exception as error:  # rosbags parses the text, then generates and runs code from it
        raise ValueError(f"the bag's definition of {type_name} cannot be used") from error
    return store


def _parsed(type_name: str, definition: Definition) -> "Typesdict":
    from rosbags.typesys import get_types_from_msg

    types = get_types_from_msg(definition.text, type_name)
    if definition.encoding == "ros1msg" and _HEADER in types:  # CDR has lost its field `seq`
        constants, fields = types[_HEADER]
        types[_HEADER] = (constants, [field for field in fields if field[0] != "seq"])
    return types


def _wire(types: "Typesdict", name: str) -> list[object]:
    return [(field.lower(), kind) for field, kind in types[name][1]]


def _standard(name: str) -> "Typesdict":
    type_name = f"builtin_interfaces/msg/{name}"
    store = messages.typestore(type_name)
    return {type_name: store.fielddefs[type_name]} if store else {}
