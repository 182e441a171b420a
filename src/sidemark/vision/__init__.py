"""What the pixels show: side markers and anatomy, read with ONNX Runtime."""
