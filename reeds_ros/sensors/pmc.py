"""What linuxptp's `pmc` prints about a running ptp4l."""

import re
from dataclasses import dataclass

from reeds_ros.sensors.timescales import ptp_minus_utc_s

QUERIES = (
    "PORT_DATA_SET",
    "PORT_PROPERTIES_NP",
    "CURRENT_DATA_SET",
    "TIME_STATUS_NP",
    "TIME_PROPERTIES_DATA_SET",
)
NO_ANSWER = "no whole answer from ptp4l"
FOLLOWING = ("SLAVE", "UNCALIBRATED")
LEADING = ("MASTER", "GRAND_MASTER")

_VALUE = re.compile(r"^\t\t(\w+) +(\S{1,64}) *$", re.MULTILINE)


@dataclass(frozen=True)
class PtpStatus:
    """Of a clock with any number of ports; `state` is that of the one that faces the master.

    `ingress_ns` is when the last Sync came, by the clock that stamps packets, and 0 if none has
    since the master was lost. That is the system clock if `software_stamps`, else the card's.
    """

    state: str
    sync_interval_s: float
    offset_ns: int
    ingress_ns: int
    has_other_master: bool
    grandmaster: str
    path_delay_ns: float | None
    ptp_minus_utc_s: int | None
    software_stamps: bool


def read_status(text: str) -> PtpStatus:
    """Raises ValueError if a needed answer is missing, as when no daemon runs."""
    blocks = [dict(_VALUE.findall(block)) for block in text.split(" RESPONSE ")[1:]]
    values = {key: value for block in blocks for key, value in block.items()}
    order = (*FOLLOWING, *LEADING, "LISTENING")
    try:
        port = min(
            (block for block in blocks if "logSyncInterval" in block),
            key=lambda block: (*order, block["portState"]).index(block["portState"]),
        )
        offset_s = None
        if "ptpTimescale" in values:
            offset_s = ptp_minus_utc_s(
                values["ptpTimescale"] == "1", int(values["currentUtcOffset"])
            )
        return PtpStatus(
            port["portState"],
            2.0 ** min(int(port["logSyncInterval"]), 7),
            int(values["master_offset"]),
            int(values["ingress_time"]),
            values["gmPresent"] == "true",
            values["gmIdentity"],
            float(values["meanPathDelay"]) if "meanPathDelay" in values else None,
            offset_s,
            values.get("timestamping") == "SOFTWARE",
        )
    except (KeyError, ValueError) as error:
        raise ValueError(NO_ANSWER) from error
