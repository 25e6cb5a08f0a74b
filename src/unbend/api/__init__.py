"""The Python functions that the package `unbend` exports."""
