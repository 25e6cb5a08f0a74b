import subprocess
import sys

import pytest
from photo_kit import save_image

PROGRAM = """
import os, signal, sys, time
import cv2, numpy as np, unbend

def correct_photo(name):
    result = unbend.fix("a.jpg", camera="camera.json")
    result.save(name)
    return result.picture, unbend.calibrate("a.jpg").fx

expected = correct_photo("parent.png")
for index, idle_s in enumerate([0, 0.7]):  # After 0.5 s, libvips moves a waiting thread to its idle list.
    time.sleep(idle_s)
    if (pid := os.fork()) == 0:
        signal.alarm(120)
        cv2.setNumThreads(0)  # As a DataLoader's worker_init_fn often does.
        np.testing.assert_equal(correct_photo(f"child{index}.png"), expected)
        sys.exit()  # Unlike os._exit, this runs the libraries' destructors.
    assert os.waitpid(pid, 0)[1] == 0
    np.testing.assert_equal(correct_photo(f"parent{index}.png"), expected)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux supports fork after threads have run")
def test_fix_gives_equal_results_in_a_forked_child_and_its_parent(work_directory, known_camera):
    save_image("a.jpg")
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=400)
    assert len({path.read_bytes() for path in work_directory.glob("*.png")}) == 1
