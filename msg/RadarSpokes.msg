# One datagram of a radar's spokes, as it was received.

# When the first spoke was taken, and the radar's frame.
std_msgs/Header header

# From one spoke to the next.
float64 spoke_period_s

# One of RadarScan's DOPPLER_*, which says what the highest echo values mean.
uint8 doppler_mode

# The layout of the data: navico_halo.
string format

KeyValue[] extras
uint8[] data
