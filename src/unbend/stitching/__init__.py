"""Dual fisheye: calibrate a 360° camera's two lenses, and stitch their images."""
