"""A saved model outside a run: held in memory by a program, or exported to ONNX."""
