# A record of lost data. For every stream, produced = stored + the counts of its gaps.

string topic

# Stamps of the first and the last lost message, as well as they are known.
builtin_interfaces/Time start
builtin_interfaces/Time end

uint64 count
string cause
KeyValue[] extras
