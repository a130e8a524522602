"""A whole pipeline as one ONNX file, from a picture to finished results. See docs/mobile.md."""
