"""Stabilisation without a gyroscope: feature tracks, rotations, the readout time, then a smooth path inside a crop."""
