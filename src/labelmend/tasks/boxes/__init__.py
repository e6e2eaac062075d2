"""Object detection: judge each box, and find the objects that have none."""
