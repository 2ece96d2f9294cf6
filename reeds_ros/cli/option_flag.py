"""`--option`, which the commands that score share."""

import argparse


def add_option_flag(parser: argparse.ArgumentParser, placeholder: str = "KEY=VALUE") -> None:
    """Gives `option`, a list of pairs of key and value."""
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        type=_pair,
        metavar=placeholder,
        help="a setting of the scoring, such as max_depth_m=80; `reeds tasks TASK` lists them",
    )


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()
