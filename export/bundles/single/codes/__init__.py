"""Picture codes in ONNX. Each module follows its namesake in `edge.codes`."""
