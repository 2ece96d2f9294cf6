# How good a GNSS receiver's solution is, which sensor_msgs/NavSatFix cannot say.

# As in the NMEA sentence GGA.
uint8 QUALITY_NONE=0
uint8 QUALITY_SINGLE=1
uint8 QUALITY_DIFFERENTIAL=2
uint8 QUALITY_RTK_FIXED=4
uint8 QUALITY_RTK_FLOAT=5
uint8 QUALITY_ESTIMATED=6
uint8 QUALITY_UNKNOWN=255

std_msgs/Header header
uint8 quality

# -1 or NaN where unknown.
int16 satellites
float64 hdop
float64 correction_age_s

# The maker's own status word, passed on as it is. -1 if there is none.
int64 result_code

KeyValue[] extras
