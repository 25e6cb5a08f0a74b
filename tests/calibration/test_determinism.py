"""Equal input gives equal output, wherever the allocator puts the intermediate arrays."""

import cv2
import numpy as np

from unbend.calibration.edges import find_chains


def test_find_chains_does_not_depend_on_memory_alignment():
    grey = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (101, 151)).astype(np.float32), (0, 0), 3)
    grey = ((grey - 127) * 60).clip(0, 255)  # The rounding differs only next to exactly zero gradients.
    retained_blocks, results = [], set()
    for index in range(32):
        # Concurrent threads shift the heap in the same way, by amounts that depend on their timing.
        retained_blocks.append(np.empty(grey.nbytes + 16 * index, np.uint8))
        chains = find_chains(grey, lambda points: np.ones(len(points), bool))
        results.add(chains.points.tobytes())
    assert len(chains.points) > 500
    assert len(results) == 1
