"""What the benchmarks share: their arguments and the form of their figures."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def row(self) -> dict[str, object]:
        target, holds = None, None
        if self.at_least is not None:
            target, holds = self.at_least, bool(self.value >= self.at_least)
        elif self.at_most is not None:
            target, holds = self.at_most, bool(self.value <= self.at_most)
        value = float(self.value)
        return {
            "name": self.name,
            "value": value,
            "unit": self.unit,
            "target": target,
            "holds": holds,
        }

    def line(self) -> str:
        text = f"{self.name:<68} {self.value:>10.4g} {self.unit}"
        if (row := self.row())["target"] is None:
            return text
        bound = "at most" if self.at_least is None else "at least"
        return f"{text}  ({bound} {row['target']:g}: {'holds' if row['holds'] else 'FALLS SHORT'})"


def report(description: str | None, measure: Callable[[int], Iterable[Figure]]) -> None:
    """Runs `measure(seed)` and prints its figures."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    arguments = parser.parse_args()
    show(measure(arguments.seed), as_json=arguments.json)


def show(figures: Iterable[Figure], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([figure.row() for figure in figures], indent=2))
    else:
        for figure in figures:
            print(figure.line(), flush=True)
