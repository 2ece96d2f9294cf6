"""Thin rclpy nodes, each run as a process of its own."""
