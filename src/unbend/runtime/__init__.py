"""Compiled kernels, ONNX sessions, threads and resizing. Each module is imported on its own."""
