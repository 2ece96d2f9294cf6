# A record of lost data. For every stream, produced = stored + the counts of its gaps.

string topic

# Stamps of the first and the last lost message, as well as they are known.
builtin_interfaces/Time start
builtin_interfaces/Time end

# Whole messages. 0 if only packets were lost, or if nobody can know how many messages were.
uint64 count

# Where a message holds many packets, as a lidar's sweep does: all the packets that were lost.
uint64 packets

# False if the loss was counted. True if it was reckoned from the stream's rate, or is unknown.
bool estimated

string cause
KeyValue[] extras
