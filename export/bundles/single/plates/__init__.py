"""The default plate method in ONNX. Each module follows its namesake in `edge.plates`."""
