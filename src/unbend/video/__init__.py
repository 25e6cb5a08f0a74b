"""Clip and live stream processing: calibration, warping of stored planes and a temporally stable border fill."""
