# One sentence, frame or report as a device sent it, so that it can be decoded again later.
# Only kinds that cannot name another ship are ever put here.

std_msgs/Header header

# The layout of the data, such as nmea0183.
string format

KeyValue[] extras
uint8[] data
