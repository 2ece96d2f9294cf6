# Divides a run. The scene and the phase hold from the stamp until the next mark.

std_msgs/Header header
string scene
string phase
string note
KeyValue[] extras
