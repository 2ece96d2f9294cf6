"""AIS reports from NMEA 2000, under the same rules and pseudonyms as those from NMEA 0183."""

import math

from reeds_ros.sensors import ais
from reeds_ros.sensors.ais import Hull, Motion, Report, Station
from reeds_ros.sensors.can_frames import Packet
from reeds_ros.sensors.instruments import enu_rad
from reeds_ros.sensors.nmea2000 import Fields

# The messages that are kept: who sends each, and the bytes up to the last field that we need.
KEPT = {
    129038: (Station.CLASS_A, 26),
    129039: (Station.CLASS_B, 23),
    129040: (Station.CLASS_B, 32),
    129041: (Station.AID_TO_NAVIGATION, 26),
    129793: (Station.BASE, 21),
    129794: (Station.CLASS_A, 53),
    129798: (Station.AIRCRAFT, 25),
    129810: (Station.CLASS_B, 32),
}
# With those that hold names, text, binary data or DSC calls.
ALL = frozenset([*KEPT, *range(129792, 129817)]) - {129799}

_OWN_TRANSCEIVER_CODES = (2, 3, 4)
_MOBILE_TIME_REPORT = 11


def decode(packet: Packet, key: bytes) -> Report:
    """Of a whole message whose PGN is in KEPT. Raises ValueError with a fixed cause."""
    station, length = KEPT[packet.pgn]
    if len(packet.data) < length:
        raise ValueError(ais.MALFORMED)
    fields = Fields(packet)
    mmsi = int.from_bytes(packet.data[1:5], "little")
    if station is Station.BASE and fields["messageId"] == _MOBILE_TIME_REPORT:
        station = Station.CLASS_A
    return Report(
        ais.pseudonym(key, mmsi),
        fields["aisTransceiverInformation"] in _OWN_TRANSCEIVER_CODES,
        station,
        _motion(fields),
        _hull(packet.pgn, fields, mmsi),
        _extras(packet.pgn, fields),
    )


def _motion(fields: Fields) -> Motion:
    heading_rad = fields["trueHeading"] if math.isnan(fields["heading"]) else fields["heading"]
    second = fields.code("timeStamp", ais.UNKNOWN_SECOND)
    if not math.isnan(fields["positionTime"]):
        second = int(fields["positionTime"]) % 60
    return Motion(
        *ais.position_deg(fields["latitude"], fields["longitude"]),
        fields["positionAccuracy"] == 1,
        second,
        fields["sog"],
        enu_rad(fields["cog"]),
        enu_rad(heading_rad),
        -fields["rateOfTurn"],
        fields.code("navStatus", ais.UNKNOWN_STATUS),
    )


def _hull(pgn: int, fields: Fields, mmsi: int) -> Hull | None:
    if pgn == 129041:
        length_m, to_bow_m = (
            fields["lengthDiameter"],
            fields["positionReferenceFromTrueNorthFacingEdge"],
        )
        beam_m, to_starboard_m = (
            fields["beamDiameter"],
            fields["positionReferenceFromStarboardEdge"],
        )
    elif pgn in (129040, 129794, 129810):
        length_m, to_bow_m = fields["length"], fields["positionReferenceFromBow"]
        beam_m, to_starboard_m = fields["beam"], fields["positionReferenceFromStarboard"]
    else:
        return None
    ship_type = fields.code("typeOfShip", 0)
    # A gateway may have converted the mothership's MMSI as if it were a size.
    if pgn == 129810 and ais.may_be_mothership(mmsi, to_bow_m):
        return Hull(ship_type)
    # Where only the antenna's place is unknown, AIS itself puts it at the bow, to port.
    if math.isnan(to_bow_m):
        to_bow_m = 0.0
    if math.isnan(to_starboard_m):
        to_starboard_m = beam_m
    return Hull(
        ship_type,
        *ais.extent_m(to_bow_m, length_m - to_bow_m),
        *ais.extent_m(beam_m - to_starboard_m, to_starboard_m),
        fields["draft"] or math.nan,
    )


def _extras(pgn: int, fields: Fields) -> dict[str, str]:
    if pgn == 129041:
        return ais.aid_extras(fields.code("atonType", 0), fields["virtualAtonFlag"] == 1)
    if pgn == 129798 and not math.isnan(fields["altitude"]):
        return {"altitude_m": str(round(fields["altitude"]))}
    return {}
