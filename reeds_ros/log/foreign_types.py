"""Message types as a bag defines them, which may be unknown here or differ from Jazzy's."""

from collections import Counter
from typing import TYPE_CHECKING

from reeds_ros.log import messages
from reeds_ros.log.messages import Definition
from reeds_ros.truth.text_files import MAX_DEPTH

if TYPE_CHECKING:
    from rosbags.interfaces.typing import FieldDesc, Typesdict
    from rosbags.typesys.store import Typestore

MSG_ENCODINGS = ("ros1msg", "ros2msg")

MAX_DEFINITION_BYTES = 512 << 10
MAX_FIELDS = 20_000
MAX_VALUES = 1_000_000

_HEADER = "std_msgs/msg/Header"


class _TooLargeError(Exception):
    pass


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
        _check_size(type_name, types)
        store = get_typestore(Stores.EMPTY)
        # The ROS 1 definitions leave out the types of times and durations.
        store.register({**_standard("Time"), **_standard("Duration"), **types})
        store.get_msgdef(type_name)
    except _TooLargeError as error:
        raise ValueError(f"the bag's definition of {type_name} {error}") from None
    except Exception as error:  # rosbags parses the text, then generates and runs code from it
        raise ValueError(f"the bag's definition of {type_name} cannot be used") from error
    return store


def _parsed(type_name: str, definition: Definition) -> "Typesdict":
    from rosbags.typesys import get_types_from_msg

    if len(definition.text) > MAX_DEFINITION_BYTES:
        raise _TooLargeError(f"is over the limit of {MAX_DEFINITION_BYTES >> 10} KiB")
    types = get_types_from_msg(definition.text, type_name)
    if definition.encoding == "ros1msg" and _HEADER in types:  # CDR has lost its field `seq`
        constants, fields = types[_HEADER]
        types[_HEADER] = (constants, [field for field in fields if field[0] != "seq"])
    return types


def _check_size(type_name: str, types: "Typesdict") -> None:
    parts = {name: [_part(kind) for _, kind in fields] for name, (_, fields) in types.items()}
    if sum(count for fields in parts.values() for _, count in fields) > MAX_FIELDS:
        raise _TooLargeError(f"has over {MAX_FIELDS} fields, with the items of its fixed arrays")
    level, values = Counter({type_name: 1}), 0
    for _ in range(MAX_DEPTH):
        outer, level = level, Counter()
        for name, times in outer.items():
            for inner, count in parts.get(name, ()):
                level[inner] += times * count
        if (values := values + level.total()) > MAX_VALUES:
            raise _TooLargeError(f"has over {MAX_VALUES} values, once its types are expanded")
        if level.keys() <= {""}:
            return
    raise _TooLargeError(f"is nested too deeply; the limit is {MAX_DEPTH} levels")


def _part(kind: "FieldDesc") -> tuple[str, int]:
    """A field's message type, if any, and how many times rosbags writes out the code for it."""
    from rosbags.interfaces import Nodetype

    if kind[0] == Nodetype.NAME:
        return kind[1], 1
    if kind[0] == Nodetype.BASE:
        return "", 1
    item, length = kind[1]
    count = max(1, length) if kind[0] == Nodetype.ARRAY else 1
    if item[0] == Nodetype.NAME:
        return item[1], count
    return "", count if item[1][0] == "string" else 1


def _wire(types: "Typesdict", name: str) -> list[object]:
    return [(field.lower(), kind) for field, kind in types[name][1]]


def _standard(name: str) -> "Typesdict":
    type_name = f"builtin_interfaces/msg/{name}"
    store = messages.typestore(type_name)
    return {type_name: store.fielddefs[type_name]} if store else {}
