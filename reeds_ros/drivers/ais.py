"""An AIS receiver or transponder on NMEA 0183."""

import time

from pydantic import PositiveInt

from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.links import LinkSettings
from reeds_ros.drivers.sentence_driver import SentenceDriver
from reeds_ros.drivers.sink import Sink
from reeds_ros.drivers.vessels import AisSentences
from reeds_ros.sensors.nmea0183 import Sentence


class AisSettings(LinkSettings):
    baud: PositiveInt = 38400

    @property
    def hears_ais(self) -> bool:
        return True


class Ais(SentenceDriver[AisSettings]):
    """Has no `raw` stream, as every AIS sentence names a ship."""

    Settings = AisSettings
    silence_s = None  # empty waters are silent

    def __init__(self, name: str, settings: AisSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._ais = AisSentences(self)

    def poll(self) -> bool:
        heard = super().poll()
        self._ais.fragments.expire(time.time_ns())
        return heard

    def take(self, sentence: Sentence, arrival_ns: int) -> None:
        if not self._ais.take(sentence, arrival_ns):
            self.sink.reject("sentence other than AIS, which is not kept")

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        self._ais.damaged(line, cause, arrival_ns)

    def disconnect(self) -> None:
        super().disconnect()
        self._ais.fragments.finish()

    def status(self) -> dict[str, str]:
        return self._ais.vessels.status()
