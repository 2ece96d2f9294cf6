# Values that one instrument gave at one time, such as an engine's or a tank's.

std_msgs/Header header

# The sender, where a link has several, and which of its engines, tanks or rudders is meant.
string source
uint8 instance

# Each name ends in its unit, as in depth_m. A value that is not available is left out.
string[] names
float64[] values

KeyValue[] extras
