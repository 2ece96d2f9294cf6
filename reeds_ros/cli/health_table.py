"""Shows how hosts and devices are doing."""

import time
from collections.abc import Iterator, Sequence
from typing import Literal

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from reeds_ros.errors import printable
from reeds_ros.recording.health import Level, Report

_STYLES = {Level.OK: "green", Level.WARN: "yellow", Level.ERROR: "bold red", Level.STALE: "red"}
_HEADER = ("device", "Hz", "stored", "lost", "gaps", "rejected", "clock", "state")
_WORDS = ("device", "clock", "state")


def health_table(reports: Sequence[Report], *, brief: bool = False) -> Group:
    """Each host over a table of its devices. If `brief`, a device has one line, however narrow."""
    parts: list[Text | Table] = []
    for report in reports:
        if not report.device:
            parts.append(_text(f"{report.host}: {report.message}", _STYLES[report.level]))
            parts += [_text(f"  {facts}")] if (facts := _host_facts(report)) else []
            continue
        if not parts or not isinstance(table := parts[-1], Table):
            parts.append(table := _new_table())
        state = _text(report.message, _STYLES[report.level])
        state.no_wrap, state.overflow = brief, "ellipsis" if brief else "fold"
        table.add_row(*map(_text, _cells(report)), state)
    return Group(*parts)


def _new_table() -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for name in _HEADER:
        justify: Literal["left", "right"] = "left" if name in _WORDS else "right"
        table.add_column(name, justify=justify, no_wrap=name != "state")
    return table


def change_lines(reports: Sequence[Report], last: dict[str, str]) -> Iterator[str]:
    """A line for each report whose message is not that in `last`, which is brought up to date."""
    for report in reports:
        if last.get(key := f"{report.host}/{report.device}") != report.message:
            last[key] = report.message
            line = f"{report.device or report.host}: {report.message}"
            line += f" ({facts})" if (facts := _host_facts(report)) else ""
            yield printable(f"{time.strftime('%H:%M:%S')} {report.level.name} {line}")


def _host_facts(report: Report) -> str:
    values, facts = report.values, []
    if "run" in values:
        facts.append(f"run {values['run']} for {values.get('elapsed_s')} s")
        facts += [f"{key} {values[key]}" for key in ("scene", "phase") if values.get(key)]
        facts.append(f"{values.get('disk_minutes')} minutes of disk left")
        facts.append(f"clock {_clock(report)}")
    return ", ".join(facts)


def _cells(report: Report) -> list[str]:
    rate, stored, lost, packets, gaps, rejected = (
        report.values.get(key, "")
        for key in ("rate_hz", "stored", "lost", "lost_packets", "gaps", "rejected")
    )
    lost += "" if packets in ("", "0") else f" ({packets} packets)"
    return [report.device, rate, stored, lost, gaps, rejected, _clock(report)]


def _clock(report: Report) -> str:
    words = [source := report.values.get("clock", "")]
    if source != "host" and report.values.get("clock_locked") == "false":
        words.append("unlocked")
    if offset_us := report.values.get("clock_offset_us"):
        words.append(f"{offset_us} us")
    return " ".join(words)


def _text(text: str, style: str = "") -> Text:
    """What came over the network stays text."""
    return Text(printable(text), style=style)
