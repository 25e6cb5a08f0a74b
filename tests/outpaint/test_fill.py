from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from skimage import data

from unbend.errors import UnbendError
from unbend.outpaint import fill_missing
from unbend.outpaint.generator import SHIPPED_WEIGHTS
from unbend.outpaint.methods import METHODS
from unbend.runtime.networks import SHIPPED_CALIBRATOR

WHITE_LEVELS = {np.uint8: 255, np.uint16: 65535, np.float32: 1.0}


def make_curved_border(height, width, depth_fraction=0.16):
    """Return the mask of the border that rectifying a fisheye image leaves blank."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return (abs(y) > 1 - 2 * depth_fraction * (1 - x**2)) | (abs(x) > 1 - 2 * depth_fraction * (1 - y**2))


def make_texture(height, width, channel_count=3, dtype=np.uint8, seed=0):
    noise = np.random.default_rng(seed).random((height, width, channel_count), np.float32)
    return (cv2.blur(noise, (3, 3)).reshape(noise.shape) * WHITE_LEVELS[dtype]).astype(dtype)


def make_random_mask(rng, height, width):
    blobs = rng.random((rng.integers(1, height + 1) // 8 + 2, rng.integers(1, 9) + 1))
    missing = cv2.resize(blobs, (width, height)) < rng.uniform(0.2, 0.8)
    missing[rng.integers(height), rng.integers(width)] = False
    return missing


def measure_grain(image, mask):
    return cv2.Laplacian(image[..., 0].astype(np.float32), -1)[mask].std()


@pytest.mark.parametrize("seed", range(45))
def test_fill_missing_preserves_known_pixels_and_ignores_missing_values(seed):
    rng = np.random.default_rng(seed)
    height, width = (int(2 ** rng.uniform(2, 8.3)) for _ in range(2))
    pixels = make_texture(height, width, seed % 5 + 1, list(WHITE_LEVELS)[seed % 3], seed)
    missing = make_random_mask(rng, height, width)
    corrupted = pixels.copy()
    corrupted[missing] = np.nan if pixels.dtype == np.float32 else 7
    options = {"guide": pixels[::3, ::3] if seed % 4 == 1 else None, "method": METHODS[seed // 15]}

    filled = fill_missing(pixels, missing, **options)

    assert filled.dtype == pixels.dtype
    assert np.array_equal(filled[~missing], pixels[~missing])
    assert np.array_equal(filled, fill_missing(corrupted, missing, **options))
    assert pixels.min() <= filled.min() <= filled.max() <= pixels.max()


@pytest.mark.parametrize("shape", [(1, 2), (1, 3000), (3000, 1), (9, 2000), (200, 300), (1101, 1203)])
@pytest.mark.parametrize("known_side", [1, 8, 20])
def test_fill_missing_extends_a_constant_colour_from_any_known_area(shape, known_side):
    missing = np.ones(shape, bool)
    missing[:known_side, :known_side] = False
    colour = np.array([200, 90, 31], np.uint8)
    assert (fill_missing(colour * ~missing[..., None], missing) == colour).all()


def test_fill_missing_accepts_read_only_views():
    pixels, missing = make_texture(90, 120)[::-1, :, ::-1], make_curved_border(120, 90).T
    expected = fill_missing(pixels.copy(), missing.copy())
    pixels.flags.writeable = missing.flags.writeable = False
    assert np.array_equal(fill_missing(pixels, missing), expected)


def test_fill_missing_returns_a_copy_for_an_empty_mask():
    pixels = make_texture(20, 20)
    filled = fill_missing(pixels, np.zeros((20, 20), bool))
    assert np.array_equal(filled, pixels)
    assert not np.shares_memory(filled, pixels)


def test_fill_missing_depends_on_the_seed_but_not_on_the_thread_count():
    pixels, missing = make_texture(300, 400), make_curved_border(300, 400)
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    single_threaded = fill_missing(pixels, missing, seed=1)
    cv2.setNumThreads(thread_count)
    with ThreadPoolExecutor(4) as pool:
        *same, other = pool.map(lambda seed: fill_missing(pixels, missing, seed=seed), [1, 1, 1, 2])
    assert all(np.array_equal(single_threaded, result) for result in same)
    assert not np.array_equal(single_threaded, other)


@pytest.mark.parametrize("shape", [(240, 320), (1201, 1603)])
def test_fill_missing_extends_a_gradient_without_a_discontinuity(shape):
    y, x = np.indices(shape) / shape[0]
    sky = (np.dstack([0.2 + 0.5 * y, 0.4 + 0.4 * y + 0.05 * x, 0.9 - 0.1 * y]) * 65535).astype(np.uint16)
    filled = fill_missing(sky, make_curved_border(*shape)).astype(float)
    max_gradient = 0.5 * 65535 / shape[0]
    assert max(abs(np.diff(filled, axis=axis)).max() for axis in (0, 1)) < 3 * max_gradient
    assert abs(filled - sky).max() < 0.1 * 65535


@pytest.mark.parametrize("shape", [(240, 320), (1201, 1603)])
def test_fill_missing_matches_the_grain_of_adjacent_pixels(shape):
    missing, centre = make_curved_border(*shape, 0.1), ~make_curved_border(*shape, 0.3)
    noise = np.random.default_rng(0).normal(size=(*shape, 1))
    pixels = (128 + noise * np.where(centre, 20, 5)[..., None]).astype(np.uint8)
    assert measure_grain(fill_missing(pixels, missing), missing) == pytest.approx(
        measure_grain(pixels, missing), rel=0.15
    )


@pytest.mark.parametrize("seed", range(3))
def test_fill_missing_does_not_copy_a_smooth_region_into_a_texture_of_the_same_colour(seed):
    ground = np.tile(data.gravel(), (1, 2))[:, :700, None]
    image = np.vstack([np.full_like(ground[:380], ground.mean()), ground[:220]])
    missing = np.zeros(image.shape[:2], bool)
    missing[440:] = True
    filled = fill_missing(image, missing, seed=seed)
    contrasts = filled[440:].reshape(8, 20, 35, 20).std(axis=(1, 3))
    assert contrasts.min() > 0.3 * ground.std()


@pytest.mark.parametrize("shape", [(240, 320), (900, 1300)])
@pytest.mark.parametrize("slope", [0, 0.13, -0.4])
def test_fill_missing_extrapolates_a_straight_line(shape, slope):
    y, x = np.indices(shape)
    line_distance = abs(y - shape[0] / 2 - slope * (x - shape[1] / 2)) / (shape[0] / 60)
    intensity = 60 + 140 * np.clip((line_distance - 1) * shape[0] / 90 + 0.5, 0, 1)
    pixels = (intensity[..., None] + make_texture(*shape) / 16).astype(np.uint8)
    missing = make_curved_border(*shape)
    is_dark = fill_missing(pixels, missing)[..., 0] < 138
    assert is_dark[missing & (line_distance < 0.6)].mean() > 0.97
    assert not is_dark[missing & (line_distance > 2)].any()


def test_fill_missing_does_not_duplicate_an_object_near_the_border():
    pixels, missing = make_texture(300, 400) // 4 + 60, make_curved_border(300, 400)
    cv2.circle(pixels, (200, 80), 18, (250, 200, 170), -1)
    cv2.putText(pixels, "STOP", (160, 240), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 3)
    assert fill_missing(pixels, missing)[missing].max() < 140


@pytest.mark.parametrize("shape", [(200, 260), (1101, 1403)])
def test_fill_missing_takes_layout_from_the_guide_and_texture_from_the_image(shape):
    truth, missing = make_texture(*shape) // 4 + 40, make_curved_border(*shape)
    truth[: shape[0] // 8, shape[1] // 3 : shape[1] // 2, 2] += 120  # No known pixel predicts this.
    guide = cv2.resize(truth, (64, 64), interpolation=cv2.INTER_AREA)
    filled = fill_missing(truth, missing, guide=guide)
    assert abs(cv2.resize(filled, (64, 64), interpolation=cv2.INTER_AREA) - guide.astype(float)).mean() < 1.5
    assert filled[shape[0] // 16, shape[1] * 5 // 12, 2] > 160
    assert measure_grain(filled, missing) == pytest.approx(measure_grain(truth, missing), rel=0.2)


@pytest.fixture(scope="module")
def coffee():
    photo = cv2.resize(data.coffee(), (300, 200), interpolation=cv2.INTER_AREA)
    return photo, make_curved_border(200, 300, 0.1)


def test_fill_missing_exceeds_telea_psnr_with_the_generator_and_restores_texture_with_patches():
    missing, gains_db = make_curved_border(200, 300, 0.1), []
    for load in (data.coffee, data.chelsea, data.astronaut, data.rocket):
        photo = cv2.resize(load(), (300, 200), interpolation=cv2.INTER_AREA)
        generated, both = (fill_missing(photo, missing, method=method) for method in ("generator", "both"))
        telea = cv2.inpaint(photo, missing.view(np.uint8), 3, cv2.INPAINT_TELEA)
        gains_db.append(cv2.PSNR(generated, photo) - cv2.PSNR(telea, photo))
        assert measure_grain(both, missing) > measure_grain(generated, missing)
    assert np.mean(gains_db) > 0.5


@pytest.mark.parametrize("sample_format", ["16 bits", "float", "alpha", "cmyk"])
def test_fill_missing_generates_the_same_result_in_every_sample_format(coffee, sample_format):
    photo, missing = coffee
    opaque = np.full((*missing.shape, 1), 255, np.uint8)
    pixels, to_rgb = {
        "16 bits": (photo * np.uint16(257), lambda filled: filled / 257),
        "float": (photo / np.float32(255), lambda filled: filled * 255),
        "alpha": (np.dstack([photo, opaque]), lambda filled: filled[..., :3]),
        "cmyk": (255 - np.dstack([photo, opaque]), lambda filled: 255 - filled[..., :3]),
    }[sample_format]
    filled = fill_missing(pixels, missing, method="generator", is_cmyk=sample_format == "cmyk")
    assert abs(to_rgb(filled) - fill_missing(photo, missing, method="generator").astype(float))[missing].mean() < 0.6


@pytest.mark.parametrize("method", METHODS)
def test_fill_missing_keeps_16_bit_precision_in_greyscale(coffee, method):
    photo, missing = coffee
    grey = (photo.mean(axis=2, keepdims=True) // 1).astype(np.uint16) * 257
    assert (fill_missing(grey, missing, method=method)[missing] % 257 != 0).mean() > 0.9


@pytest.mark.parametrize("method", ["both", "patches"])
def test_fill_missing_does_not_duplicate_a_caption(method):
    pixels = np.repeat(data.gravel()[:360, :480, None] // 3 + 40, 3, axis=2)
    for y in (240, 266, 292):
        cv2.putText(pixels, "2024-05-17 09:41 Front gate", (60, y), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (255,) * 3, 2)
    missing = np.indices((360, 480))[0] >= 298
    assert (fill_missing(pixels, missing, method=method)[310:] > 200).mean() < 0.001


def test_fill_missing_does_not_duplicate_faces():
    pixels = np.repeat(data.grass()[:360, :480, None] // 2 + 40, 3, axis=2)
    for x in range(20, 420, 80):
        pixels[222:294, x : x + 54] = cv2.resize(
            data.astronaut()[20:220, 150:300], (54, 72), None, 0, 0, cv2.INTER_AREA
        )
    red, _, blue = cv2.split(fill_missing(pixels, np.indices((360, 480))[0] >= 298)[315:].astype(np.int16))
    assert (red - blue > 30).mean() < 0.002


def test_fill_missing_does_not_duplicate_small_objects_of_a_rare_colour():
    pixels = np.repeat(cv2.resize(data.gravel(), (1200, 900))[..., None] // 2 + 60, 3, axis=2)
    for x in range(50, 1200, 150):
        pixels[690:702, x : x + 6] = (230, 110, 20)
    red, _, blue = cv2.split(fill_missing(pixels, np.indices((900, 1200))[0] >= 740)[740:].astype(np.int16))
    assert (red - blue).max() < 40


def test_fill_missing_rejects_calibration_weights(coffee):
    with pytest.raises(UnbendError, match="not an outpainter"):
        fill_missing(*coffee, weights=SHIPPED_CALIBRATOR)


@pytest.mark.parametrize(
    "metadata",
    [{}, {"side_px": "256"}, *({"side_px": side, "is_sketched": "1"} for side in ("wide", "-8", "0", "100000"))],
)
def test_fill_missing_rejects_weights_with_invalid_metadata(coffee, tmp_path, metadata):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(SHIPPED_WEIGHTS)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "custom.onnx")
    with pytest.raises(UnbendError, match=r"custom\.onnx: not an outpainter"):
        fill_missing(*coffee, weights=tmp_path / "custom.onnx")


@pytest.mark.parametrize(("dtype", "step"), [(np.uint16, 4), (np.float32, 1e-5), (np.float32, 1e-22)])
def test_fill_missing_normalises_a_high_bit_depth_image_with_a_small_value_range(coffee, dtype, step):
    photo, missing = coffee
    rescaled = fill_missing(photo.astype(dtype) * dtype(step), missing, method="generator") / step
    assert abs(rescaled - fill_missing(photo, missing, method="generator"))[missing].mean() < 2


@pytest.mark.parametrize("colour_count", [1, 3])
def test_fill_missing_extends_an_alpha_gradient_over_a_constant_colour(colour_count):
    pixels, missing = np.full((200, 300, colour_count + 1), 77, np.uint8), make_curved_border(200, 300, 0.08)
    pixels[..., -1] = np.linspace(0, 255, 300)
    assert abs(fill_missing(pixels, missing).astype(int) - pixels)[missing][:, -1].mean() < 12


def test_fill_missing_returns_finite_values_for_a_much_brighter_guide():
    image, missing = make_texture(120, 160).astype(np.float32) * 1e-9, make_curved_border(120, 160)
    assert np.isfinite(fill_missing(image, missing, guide=np.full((30, 40, 3), 1000, np.float32))).all()


def test_fill_missing_keeps_opaque_alpha_opaque():
    pixels = make_texture(100, 140, 4)
    pixels[..., 3] = 255
    assert (fill_missing(pixels, make_curved_border(100, 140))[..., 3] == 255).all()


def test_fill_missing_does_not_propagate_non_finite_values():
    pixels, missing = make_texture(100, 140, dtype=np.float32), make_curved_border(100, 140)
    pixels[20, 70], pixels[50, 30, 1] = np.nan, np.inf
    filled = fill_missing(pixels, missing)
    assert np.isfinite(filled[missing]).all()
    assert np.array_equal(filled[~missing], pixels[~missing], equal_nan=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"missing": np.ones((8, 8), bool)}, "nothing to fill it from"),
        ({"missing": np.ones((8, 9), bool)}, "mask's shape"),
        ({"pixels": np.zeros((8, 8), np.uint8)}, "channels"),
        ({"pixels": np.zeros((8, 8, 3))}, "float64"),
        ({"method": "unknown"}, "both, generator, patches"),
        ({"is_cmyk": True}, "4 channels"),
        ({"guide": np.zeros((4, 4, 1), np.float32)}, "3 channels"),
        ({"guide": np.zeros((4, 4, 3), np.uint8)}, "of float32"),
        ({"guide": np.full((4, 4, 3), np.nan, np.float32)}, "not finite"),
    ],
)
def test_fill_missing_rejects_invalid_arguments_with_the_cause(overrides, message):
    with pytest.raises(UnbendError, match=message):
        fill_missing(**{"pixels": np.zeros((8, 8, 3), np.float32), "missing": np.eye(8, dtype=bool)} | overrides)
