"""Lines of numbers, however they are separated: what files of poses and of tracks share."""

import re

NUMBER = re.compile(r"[-+]?(?:\d{1,40}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_COMMENT = re.compile(r"(?:^|\s)#")


def split_fields(text: str) -> list[str]:
    """Without any comment, and with points for decimal commas."""
    text = _COMMENT.split(text.replace('"', ""), maxsplit=1)[0]
    if ";" in text:
        fields = text.replace(",", ".").split(";")
    elif "," in text and ("." in text or ", " in text or _are_commas_separators(text.split())):
        fields = text.split(",")
    else:
        fields = text.replace(",", ".").split()
    while fields and not fields[-1].strip():
        fields.pop()
    return [field.strip() for field in fields]


def _are_commas_separators(words: list[str]) -> bool:
    """Between spaces a comma may be a decimal sign, but no number has two."""
    return len(words) == 1 or any(word.count(",") > 1 for word in words)


def starts_data(fields: list[str]) -> bool:
    """Either sign will do, so that a damaged first row is not passed over as a title."""
    numeric = [bool(NUMBER.fullmatch(field)) for field in fields]
    return bool(numeric) and (numeric[0] or 2 * sum(numeric) > len(numeric))
