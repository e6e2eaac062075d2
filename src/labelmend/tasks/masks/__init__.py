"""Labels of pixels: full masks, scribbles and clicks."""
