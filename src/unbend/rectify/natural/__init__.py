"""The natural projection: a mesh fitted to one image, which keeps its lines straight and its people in shape.

Points of a plane are complex numbers x + iy throughout this package.
"""
