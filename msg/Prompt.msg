# One question to an algorithm. Its answer is the output that bears this header's stamp.
# A task fills only the fields that it needs.

# No two prompts of a run share a stamp: each is at, or some microseconds after, its last frame.
# The frame is the camera's optical frame, or the fixed frame of past_m.
std_msgs/Header header

string id

# A question, or a phrase that refers to something in the picture.
string text

# The classes to look for.
string[] labels

# The stamps of the frames that it is about, oldest first.
builtin_interfaces/Time[] frame_stamps

# x and y of each point asked about, in the preset's pixels. The first pixel's centre is (0, 0).
float64[] pixels_px

# A vessel's track: x, y and z for each time. Times count from the stamp.
float64[] past_s
float64[] past_m

# The times to forecast it for.
float64[] ahead_s

KeyValue[] extras
