# One AIS report, without anything that names the vessel. Numbers are NaN where unknown.

uint8 STATION_CLASS_A=1
uint8 STATION_CLASS_B=2
uint8 STATION_BASE=3
uint8 STATION_AID_TO_NAVIGATION=4
uint8 STATION_AIRCRAFT=5

# When the report was received.
std_msgs/Header header

# Random. It is the same throughout a run, and cannot be linked to that of another run.
string pseudonym
bool own_ship
uint8 station

# Of the vessel's antenna, in WGS 84. NaN in a report that gives only the type or the size.
float64 latitude_deg
float64 longitude_deg
bool position_accurate

# The UTC second in which the position was taken, 0 to 59; above that it is unknown.
uint8 fix_second

# Over ground. Angles grow anticlockwise from east, as ROS's yaw does.
float64 speed_m_s
float64 course_enu_rad
float64 heading_enu_rad
float64 yaw_rate_rad_s

# AIS's own codes. Unknown is 15 for the status and 0 for the type.
uint8 navigation_status
uint8 ship_type

# From the antenna, as last reported.
float64 to_bow_m
float64 to_stern_m
float64 to_port_m
float64 to_starboard_m
float64 draught_m

KeyValue[] extras
