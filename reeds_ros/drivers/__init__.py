"""Talks to each kind of device and turns what it sends into messages. Free of ROS."""
