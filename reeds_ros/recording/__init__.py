"""Keeps a host's drivers running and their data flowing to the disk. Free of ROS."""
