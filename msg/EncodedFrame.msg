# One losslessly coded camera frame. Frames are stored in display order, with a key frame at least
# every second.

uint8 CLOCK_UNKNOWN=0
uint8 CLOCK_PTP=1
uint8 CLOCK_GNSS=2
uint8 CLOCK_NTP=3
uint8 CLOCK_HOST=4
uint8 CLOCK_SIMULATED=5

# The middle of the exposure in UTC, and the camera's optical frame.
std_msgs/Header header

# Counts every frame that the camera produced, stored or not.
uint64 sequence

uint32 width
uint32 height

# Significant bits of each sample, 8 to 16. Samples are coded as they are, without a shift.
uint8 bit_depth

# Empty for mono, otherwise rggb, bggr, gbrg or grbg.
string bayer_pattern

# NaN where unknown.
float64 exposure_s
float64 gain_db

# One of CLOCK_*, and whether the camera was locked to that clock.
uint8 clock_source
bool clock_locked

# bitplane, hevc or ffv1, and what its decoder needs besides the data (given on key frames).
string codec
uint8[] codec_config

# True if the frame decodes without those before it.
bool key_frame

# Room for facts that have no field, since a message type cannot grow.
KeyValue[] extras

uint8[] data
