"""The stream of other vessels, from any driver that hears AIS."""

import re
from collections import OrderedDict
from typing import Any

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.sink import key_values
from reeds_ros.log.messages import VESSEL
from reeds_ros.sensors import ais
from reeds_ros.sensors.fragments import Attempt, Joiner
from reeds_ros.sensors.nmea0183 import Sentence

MAX_HULLS = 8192
FRAGMENT_PATIENCE_NS = 5 * 10**9

# Count of fragments, number of this one, message id, channel, payload, fill bits.
_FIELDS = re.compile(r"([1-9]),([1-9]),(\d?,[AB12]?),[0-W`-w]*,[0-5]")
_FIRST_FRAGMENT = re.compile(rb"!..VD[MO],[1-9],1,\d?,[AB12]?,([0-W`-w]+)")


class Vessels:
    """Declares `vessels` on a driver, and adds each vessel's last type and size to its reports."""

    def __init__(self, driver: Driver[Any]) -> None:
        self.output = driver.output("vessels", VESSEL)
        self._driver = driver
        self._hulls = OrderedDict[str, ais.Hull]()

    def status(self) -> dict[str, str]:
        return {"vessels_heard": str(len(self._hulls))}

    def write(self, report: ais.Report, stamp_ns: int) -> None:
        hull = self._hulls.pop(report.pseudonym, ais.Hull())
        hull = self._hulls[report.pseudonym] = report.hull or hull
        if len(self._hulls) > MAX_HULLS:
            self._hulls.popitem(last=False)
        self._driver.emit(
            self.output,
            stamp_ns,
            pseudonym=report.pseudonym,
            own_ship=report.own_ship,
            station=report.station,
            extras=key_values(report.extras),
            **vars(report.motion),
            **vars(hull),
        )


class AisSentences:
    """Turns VDM and VDO sentences into a driver's `vessels`."""

    def __init__(self, driver: Driver[Any]) -> None:
        self.vessels = Vessels(driver)
        self._sink = driver.sink
        self._key = driver.context.ais_key
        self.fragments = Joiner[Sentence](
            FRAGMENT_PATIENCE_NS, self._lose, lambda: self._sink.reject("repeated AIS fragment")
        )

    def take(self, sentence: Sentence, arrival_ns: int) -> bool:
        """False if it is no AIS sentence."""
        self.fragments.expire(arrival_ns)
        if sentence.kind not in ("VDM", "VDO"):
            return False
        if not (fields := _FIELDS.fullmatch(",".join(sentence.fields))):
            self._sink.reject(ais.MALFORMED)
            self.damaged(sentence.line, ais.MALFORMED, arrival_ns)
            return True
        count, number = int(fields[1]), int(fields[2])
        key = sentence.address, count, fields[3]
        if whole := self.fragments.add(key, number - 1, count, sentence, arrival_ns):
            try:
                report = ais.decode(whole, self._key)
            except ValueError as error:
                self._sink.reject(str(error))
                self.damaged(whole[0].line, str(error), arrival_ns)
            else:
                self.vessels.write(report, arrival_ns)
        return True

    def damaged(self, line: bytes, cause: str, arrival_ns: int) -> None:
        """Records a gap for each report that the line still seems to begin."""
        if count := sum(ais.gives_report(each.decode()) for each in _FIRST_FRAGMENT.findall(line)):
            span_ns = arrival_ns, arrival_ns
            self._sink.gap(self.vessels.output, span_ns, count, cause, estimated=True)

    def _lose(self, message: Attempt[Sentence]) -> None:
        cause = "incomplete AIS message"
        self._sink.reject(cause)
        span_ns = message.began_ns, message.began_ns
        if not message.pieces:  # only the first fragment says whether it was a report
            self._sink.gap(self.vessels.output, span_ns, 0, cause, estimated=True)
        elif ais.gives_report(message.pieces[0].fields[4]):
            self._sink.gap(self.vessels.output, span_ns, 1, cause)
