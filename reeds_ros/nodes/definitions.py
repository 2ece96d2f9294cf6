"""A message type's definition for a bag, from its generated class."""

import re
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.log.messages import Definition, definition_in

_MSG_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}
_SEQUENCE = re.compile(r"sequence<(.+?)(?:, (\d+))?>")


def definition_of(type_name: str) -> Definition:
    """It has the fields and so the type's hash, but not the constants or the comments."""
    store, waiting = get_typestore(Stores.EMPTY), [type_name]
    types: dict[str, Any] = {}
    while waiting:
        if (name := waiting.pop()) in types:
            continue
        fields = ros_class(name).get_fields_and_field_types()  # type: ignore[attr-defined]
        lines = [f"{_msg_type(kind)} {field}" for field, kind in fields.items()]
        types.update(get_types_from_msg("\n".join(lines) or "# empty", name))
        nested = (re.match(r"(\w+)/(\w+)", line) for line in lines)
        waiting += [f"{found[1]}/msg/{found[2]}" for found in nested if found]
    store.register(types)
    return definition_in(store, type_name)


def _msg_type(kind: str) -> str:
    """From the class's notation, such as sequence<double, 3>, to float64[<=3]."""
    if found := _SEQUENCE.fullmatch(kind):
        return f"{_msg_type(found[1])}[{f'<={found[2]}' if found[2] else ''}]"
    base, bracket, size = kind.partition("[")
    return re.sub(r"<(\d+)>", r"<=\1", _MSG_NAMES.get(base, base)) + bracket + size
