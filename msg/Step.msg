# One call into an algorithm. In an instance's bag it comes just before the outputs that it made.

uint8 INPUT=0
uint8 TIMER=1
uint8 RUN_END=2
# An input that a paced replay could not deliver. No call was made.
uint8 MISSED=3

uint64 number
uint8 kind

# The run's clock during the step.
builtin_interfaces/Time clock

# For INPUT steps: the first role delivered, and the stamp of its message.
string role
builtin_interfaces/Time input_stamp

uint32 outputs
KeyValue[] extras
