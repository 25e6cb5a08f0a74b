"""The network that segments people and text, and its training on pseudo-labels."""
