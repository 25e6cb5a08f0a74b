"""Baseline workloads without unbend. Each function loads its inputs and libraries, and returns a callable to time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

ZOOM_OUT_FACTORS = [[0.645, 1, 1], [1, 0.645, 1], [1, 1, 1]]  # Leaves a quarter of the frame blank.
TELEA_RADIUS_PX = 3
PATCH_RADIUS_PX = 3  # As in PyPatchMatch's examples. Its default of 15 is far slower.


def read_image(directory: Path, name: str = "bent.jpg") -> np.ndarray:
    return cv2.imread(str(directory / name), cv2.IMREAD_UNCHANGED)


def prepare_fix(directory: Path) -> Callable:
    return partial(_fix_file, np.load(directory / "matrices.npy")[0], directory / "bent.jpg", directory / "out.jpg")


def prepare_directory(directory: Path) -> Callable:
    """Return the script of `prepare_fix` over the photos of series/, on two processes of one thread each."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    sources, output_directory = sorted((directory / "series").iterdir()), directory / "baseline"
    output_directory.mkdir(exist_ok=True)
    fix_file = partial(_fix_file, np.load(directory / "matrices.npy")[0])

    def fix_files() -> None:
        with ProcessPoolExecutor(2, get_context("fork"), cv2.setNumThreads, (1,)) as pool:
            list(pool.map(fix_file, sources, [output_directory / source.name for source in sources]))

    return fix_files


def _fix_file(intrinsics: np.ndarray, source: Path, output: Path) -> None:
    photo = read_image(source.parent, source.name)
    x, y = _build_fisheye_map(photo, intrinsics, intrinsics * ZOOM_OUT_FACTORS)
    blank = ((x < 0) | (y < 0) | (x > photo.shape[1] - 1) | (y > photo.shape[0] - 1)).view(np.uint8)
    cv2.imwrite(str(output), _inpaint_telea(cv2.remap(photo, x, y, cv2.INTER_CUBIC), blank))


def prepare_densenet(directory: Path) -> Callable:
    """Return a forward pass with random weights, which cost the same. Resizing is not timed, though unbend's is."""
    import timm
    import torch

    network = timm.create_model("densenet161").eval().to(memory_format=torch.channels_last)
    small = cv2.resize(read_image(directory), (224, 224), interpolation=cv2.INTER_AREA)
    batch = torch.from_numpy(small[None] / np.float32(255)).permute(0, 3, 1, 2)

    @torch.inference_mode()
    def run_forward_pass() -> None:
        network(batch)

    return run_forward_pass


def prepare_warp(directory: Path) -> Callable:
    photo, matrices = read_image(directory), np.load(directory / "matrices.npy")
    return lambda: cv2.remap(photo, *_build_fisheye_map(photo, *matrices), cv2.INTER_CUBIC)


def prepare_telea(directory: Path) -> Callable:
    photo, mask = read_image(directory), read_image(directory, "mask.png")
    return lambda: _inpaint_telea(photo, mask)


def prepare_patchmatch(directory: Path) -> Callable:
    from patchmatch import patch_match

    photo, mask = read_image(directory), read_image(directory, "mask.png")
    return lambda: patch_match.inpaint(photo, mask, patch_size=PATCH_RADIUS_PX)


def _build_fisheye_map(
    photo: np.ndarray, intrinsics: np.ndarray, new_intrinsics: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return float maps, which OpenCV 5 both builds and applies faster than fixed-point maps."""
    return cv2.fisheye.initUndistortRectifyMap(
        intrinsics, np.zeros(4), np.eye(3), new_intrinsics, photo.shape[1::-1], cv2.CV_32F
    )


def _inpaint_telea(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return cv2.inpaint(photo, mask, TELEA_RADIUS_PX, cv2.INPAINT_TELEA)
