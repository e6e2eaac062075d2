"""Labels of whole images: single classes, several heads, and tags."""
