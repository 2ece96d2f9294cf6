"""GPS time and PTP's TAI against UTC, which is what every stamp of a run counts."""

# Since the leap second of 2016-12-31.
TAI_MINUS_UTC_S = 37
GPS_MINUS_UTC_S = TAI_MINUS_UTC_S - 19

DAY_NS = 86400 * 10**9
WEEK_S = 7 * 86400
_GPS_EPOCH_S = 315_964_800  # 1980-01-06


def gps_to_utc_ns(week: int, seconds: float, gps_minus_utc_s: int = GPS_MINUS_UTC_S) -> int:
    """`week` is the full count, with no roll-over."""
    return (_GPS_EPOCH_S + week * WEEK_S - gps_minus_utc_s) * 10**9 + round(seconds * 1e9)


def on_nearest_day_ns(time_of_day_ns: int, near_ns: int) -> int:
    """Dates a time of day, rightly across midnight too."""
    return (near_ns - time_of_day_ns + DAY_NS // 2) // DAY_NS * DAY_NS + time_of_day_ns


def ptp_minus_utc_s(ptp_timescale: bool, current_utc_offset_s: int) -> int:
    """From what a master announces. One that sends UTC still announces an offset of 37."""
    return current_utc_offset_s if ptp_timescale else 0
