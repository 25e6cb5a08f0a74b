"""Networks that predict a camera from one image."""
