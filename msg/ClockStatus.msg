# The state of the clock that stamps a device's data. It holds until the next such message.

uint8 CLOCK_UNKNOWN=0
uint8 CLOCK_PTP=1
uint8 CLOCK_GNSS=2
uint8 CLOCK_NTP=3
uint8 CLOCK_HOST=4
uint8 CLOCK_SIMULATED=5

std_msgs/Header header

# The streams that this clock stamps.
string[] topics

# One of CLOCK_*, and whether the stamps follow that source.
uint8 source
bool locked

# The clock minus its source. NaN where unknown.
float64 offset_s

# The state in the source's own words, such as SLAVE or LISTENING.
string state

KeyValue[] extras
