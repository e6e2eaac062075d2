"""From a ranking to a reviewer's queue, and the reviewer's answers back."""
