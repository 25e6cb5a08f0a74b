"""Data, networks, losses and the training loop: the only part of unbend that imports torch."""
