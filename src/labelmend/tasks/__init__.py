"""The task protocol, and boxes, classes and masks behind it."""
