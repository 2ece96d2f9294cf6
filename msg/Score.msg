# The score of one instance over the part of a run that has been replayed.

# The run's clock at the instance's latest step.
builtin_interfaces/Time stamp

string run
string algorithm
string task

# Empty for an algorithm with no camera input.
string preset

# running, or the final status: ok, crashed, timeout or invalid_output.
string status

uint64 frames_offered
uint64 frames_answered

# Keys as in result.json. What cannot be scored is left out.
string[] metric_names
float64[] metric_values

KeyValue[] extras
