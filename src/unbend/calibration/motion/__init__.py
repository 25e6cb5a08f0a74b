"""Calibration from camera motion: feature tracks, their bundle adjustment, and its term in the solver's cost."""
