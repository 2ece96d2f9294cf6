# One turn of a radar: a row of echoes for each spoke that was received, in order of time.

uint8 DOPPLER_OFF=0
# An echo of 15 approaches, and one of 14 recedes.
uint8 DOPPLER_BOTH=1
# An echo of 15 approaches.
uint8 DOPPLER_APPROACHING=2
uint8 DOPPLER_UNKNOWN=255

# When the first spoke was taken, and the radar's frame.
std_msgs/Header header

# For each spoke: its direction anticlockwise from x, its time after the stamp, and its length.
float32[] azimuth_rad
float32[] time_s
float32[] range_m

# Sample i of a spoke covers i to i + 1 times range_m / samples_per_spoke.
uint32 samples_per_spoke

uint8 doppler_mode
KeyValue[] extras

# Echo strengths from 0 to 15, spoke after spoke, nearest first.
uint8[] echoes
