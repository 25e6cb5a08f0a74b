"""lensfun's XML database, version 1, with the geometry of lensfun 0.3.4."""
