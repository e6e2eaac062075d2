"""What to label next, and what a model may label by itself."""
