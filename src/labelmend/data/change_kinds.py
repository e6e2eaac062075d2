"""The kinds of change that add a label, where the others correct one."""

NEW_LABEL = "new_label"
"""The kind of a change by which a person gives an image, or some pixels, their first label."""
NEW_LABEL_KINDS = (NEW_LABEL, "pseudo_label", "background", "completed")
