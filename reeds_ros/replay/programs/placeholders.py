"""The `{names}` in a command or a template, and what they stand for."""

import json
import re
from collections.abc import Mapping

# `{{name}}` is the text `{name}`. Other braces, as in YAML or `${HOME}`, are text as they stand.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\{)?([A-Za-z_][\w.]*)\}(?(1)\})", re.ASCII)


def names_in(text: str) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(text) if not match[1]]


def fill(text: str, values: Mapping[str, object]) -> str:
    """A value is put in once, and is never searched for placeholders itself."""
    return _PLACEHOLDER.sub(
        lambda match: match[0][1:-1] if match[1] else _spelt(values[match[2]]), text
    )


def _spelt(value: object) -> str:
    """As YAML, and so `--ros-args -p`, reads it back with the same type."""
    if isinstance(value, list | tuple):
        items = (json.dumps(each) if isinstance(each, str) else _spelt(each) for each in value)
        return f"[{', '.join(items)}]"
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # to YAML 1.1, 1e-05 is text
    return json.dumps(value) if isinstance(value, bool) else str(value)
