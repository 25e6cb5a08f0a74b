"""Camera and editor degradations of an image. Only the image circle depends on the lens."""

import string

import cv2
import numpy as np

from unbend.camera import Camera


def degrade(image: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    x, y = np.meshgrid(np.arange(camera.width, dtype=np.float32), np.arange(camera.height, dtype=np.float32))
    radius_px = cv2.magnitude(x - np.float32(camera.cx), y - np.float32(camera.cy))
    unit_px = np.hypot(camera.width, camera.height) / 2
    pixels = _adjust_tone(image, rng).astype(np.float32)
    if rng.random() < 0.08:
        _occlude_edge(pixels, rng)
    if rng.random() < 0.35:
        pixels *= (1 - np.float32(rng.uniform(0, 0.6) / unit_px**2) * radius_px**2)[..., None]
    if camera.image_circle:
        softness_px = unit_px * rng.uniform(0.004, 0.04)
        coverage = np.clip((camera.image_circle.radius_px - radius_px) / softness_px, 0, 1)[..., None].astype(
            np.float32
        )
        pixels = pixels * coverage + np.float32(rng.exponential(6)) * (1 - coverage)
    pixels = _change_sharpness(pixels, rng)
    if rng.random() < 0.3:
        pixels += np.float32(rng.uniform(0, 5)) * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
    image = pixels.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.1:
        add_caption(image, rng)
    if rng.random() < 0.12:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.3:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image


def _adjust_tone(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomise exposure, white balance, gamma and haze."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.22))
    curves = levels * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.06, 3)) + rng.normal(0, 0.025)
    return cv2.LUT(image, (255 * curves.clip(0, 1)).astype(np.uint8)[None])


def _change_sharpness(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur or sharpen at random, so that the softness of narrow panorama views does not reveal their focal length."""
    variate = rng.random()
    if variate > 0.6:
        return pixels
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.0))
    return blurred if variate < 0.3 else pixels + np.float32(rng.uniform(0.2, 1.2)) * (pixels - blurred)


def _occlude_edge(pixels: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a bonnet, bumper or housing, mostly at the bottom: curved outlines that are not bent lines."""
    height, width = pixels.shape[:2]
    centre = (int(width * rng.uniform(0.3, 0.7)), int(height * (1.1 if rng.random() < 0.8 else -0.1)))
    axes = (int(width * rng.uniform(0.4, 1.2)), int(height * rng.uniform(0.15, 0.38)))
    colour = (rng.uniform(0, 13) ** 2 * np.exp(rng.normal(0, 0.15, 3))).tolist()
    cv2.ellipse(pixels, centre, axes, rng.normal(0, 4), 0, 360, colour, -1)


def add_caption(image: np.ndarray, rng: np.random.Generator) -> None:
    height, width = image.shape[:2]
    text = "".join(rng.choice(list(string.digits * 4 + string.ascii_letters + " :-/" * 4), rng.integers(6, 22)))
    corner = (int(width * rng.uniform(0, 0.6)), int(height * rng.choice([0.07, 0.97])))
    colour = [255.0 * (rng.random() < 0.85)] * 3
    size = width * rng.uniform(0.0008, 0.002)
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
