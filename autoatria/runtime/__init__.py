"""Running a network, from an array to logits, with torch or with ONNX Runtime."""
