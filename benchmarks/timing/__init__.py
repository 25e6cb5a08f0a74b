"""The modules of speed.py."""
