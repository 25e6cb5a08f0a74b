"""What a command loads and compiles. Each run is a separate process."""

import subprocess
import sys

from photo_kit import save_image

PROGRAM = "import sys; from unbend.cli import main; status = main(); print(*sys.modules); sys.exit(status)"
UNUSED_MODULES = {"numba", "scipy", "av", "rawpy", "tqdm", "yaml", "unbend.stitching", "unbend.labels"}
UNUSED_MODULES |= {
    "unbend.media.raw.tone",
    "unbend.calibration.motion.tracker",
    "unbend.video.stabilization.stabilizer",
}


def list_loaded_modules(*arguments):
    """Return the modules that `fix` has loaded on its second run, when its kernels are cached."""
    command = [sys.executable, "-c", PROGRAM, "fix", "a.jpg", "--overwrite", *arguments]
    for _ in range(2):
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(result.stdout.splitlines()[-1].split())


def test_blind_fix_loads_no_module_of_another_feature(work_directory):
    save_image("a.jpg")
    modules = list_loaded_modules("--projection", "natural", "--extend", "5")
    assert "unbend.outpaint.fill" in modules
    assert not modules & UNUSED_MODULES


def test_crop_with_a_known_camera_loads_no_network(work_directory, known_camera):
    save_image("a.jpg")
    assert not list_loaded_modules("--camera", "camera.json", "--frame", "crop") & (UNUSED_MODULES | {"onnxruntime"})


def test_error_of_a_prefetched_jpeg_is_reported_once(work_directory, known_camera):
    save_image("a.jpg")
    (path := work_directory / "a.jpg").write_bytes(path.read_bytes()[:-600])
    command = [sys.executable, "-m", "unbend", "fix", "a.jpg", "--camera", "camera.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "a.jpg: the JPEG file is truncated or damaged" in result.stderr
