"""Send a ranking to reviewers and labelling tools, and apply the reviewers' decisions."""
