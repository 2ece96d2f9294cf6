# One reading of the wind.

# As felt on board; the angle is from the bow.
uint8 REFERENCE_APPARENT=0
# Corrected for the boat's motion over ground, or through the water; the angle is from the bow.
uint8 REFERENCE_TRUE_BOW=1
uint8 REFERENCE_WATER_BOW=2
# Over ground; the angle is from true east, or from magnetic east.
uint8 REFERENCE_TRUE_ENU=3
uint8 REFERENCE_MAGNETIC_ENU=4

std_msgs/Header header

# The sender, where a link has several.
string source
uint8 reference

# NaN where unknown. The angle is that which the wind comes from, and grows anticlockwise.
float64 speed_m_s
float64 from_rad

KeyValue[] extras
