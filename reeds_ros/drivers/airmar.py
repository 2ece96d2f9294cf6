"""An Airmar WeatherStation, such as the 220WX, on NMEA 0183."""

import time
from collections.abc import Iterator
from typing import Annotated, Self

import serial
from pydantic import Field, StringConstraints, model_validator

from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.links import LinkSettings
from reeds_ros.drivers.sentence_driver import SentenceDriver
from reeds_ros.drivers.sink import Sink
from reeds_ros.drivers.weather_sentences import WeatherSentences
from reeds_ros.sensors.nmea0183 import Sentence, build_line

BAUD_TRIAL_S = 1.5
_OTHER_BAUD = {4800: 38400, 38400: 4800}

_SentenceId = Annotated[str, StringConstraints(pattern=r"^[A-Z]{3,5}$")]
_Interval = Annotated[float, Field(ge=0.1, le=4)]


class AirmarSettings(LinkSettings):
    """`enable` gives the seconds between sentences by Airmar's names, such as MDA and MWVR."""

    enable: dict[_SentenceId, _Interval] = Field(default_factory=dict)
    try_both_bauds: bool = False

    @model_validator(mode="after")
    def _suits_the_link(self) -> Self:
        if self.enable and self.udp:
            raise ValueError("enable needs serial or tcp, as UDP has no way back to the station")
        if self.try_both_bauds and not (self.serial and self.baud in _OTHER_BAUD):
            raise ValueError("try_both_bauds needs serial, and a baud of 4800 or 38400")
        return self


class Airmar(SentenceDriver[AirmarSettings]):
    Settings = AirmarSettings
    silence_s = 5.0

    def __init__(self, name: str, settings: AirmarSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._weather = WeatherSentences(self)
        self._baud = settings.baud
        # When to try the other baud rate. None once a sentence has come.
        self._trial_ends_s: float | None = None

    def connect(self) -> None:
        super().connect()
        self._begin(self._baud)

    def poll(self) -> bool:
        """Only a whole sentence counts as heard: at a wrong baud rate there is noise."""
        before = self.good_lines
        super().poll()
        if self.good_lines > before:
            self._trial_ends_s = None
        elif self._trial_ends_s is not None and time.monotonic() > self._trial_ends_s:
            self.end_line()
            self._begin(_OTHER_BAUD[self._baud])
        return self.good_lines > before

    def take(self, sentence: Sentence, arrival_ns: int) -> None:
        if sentence.kind in ("VDM", "VDO"):
            self.sink.reject("AIS on the weather port")
        else:
            self._weather.take(sentence, arrival_ns)

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        self._weather.damaged(line, cause, arrival_ns)

    def status(self) -> dict[str, str]:
        return {"baud": str(self._baud)} if self.settings.serial else {}

    def checks(self) -> Iterator[Check]:
        yield from super().checks()
        if self.good_lines:
            if "MDA" in self._weather.gave or "MDA" in self.settings.enable:
                yield Check("weather", "MDA sentences come, or will be enabled")
            else:
                finding = "no MDA sentence, so no pressure, temperature or humidity"
                yield Check("weather", finding, "add `enable: {MDA: 1}` to the rig file")

    def _begin(self, baud: int) -> None:
        assert self.link
        if self.settings.try_both_bauds and isinstance(self.link.port, serial.Serial):
            self.link.port.baudrate = self._baud = baud
            self._trial_ends_s = time.monotonic() + BAUD_TRIAL_S
        if not self.context.probing:
            for name, interval_s in self.settings.enable.items():
                self.link.write(build_line(f"PAMTC,EN,{name},1,{round(interval_s * 10)}"))
