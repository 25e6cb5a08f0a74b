"""Labelled training images, made on the fly from panoramas and ordinary photos."""
