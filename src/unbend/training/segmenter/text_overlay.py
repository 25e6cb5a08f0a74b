"""Synthetic signs and captions, drawn on images."""

import string
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unbend.errors import UnbendError, prefix_errors

FONT_PX = 32
CYRILLIC, ARABIC, HAN = ("".join(map(chr, range(*span))) for span in ((0x410, 0x450), (0x627, 0x63B), (0x5300, 0x5500)))
# Vowels are repeated, since they are in real words.
LATIN = string.ascii_lowercase + "aeiounrst" * 2
ALPHABETS = [LATIN] * 4 + [LATIN.upper()] * 5 + [string.digits * 3 + ":-/."] * 2 + [CYRILLIC, ARABIC, HAN]
# Smaller text is illegible, and no different from any other texture.
LINE_HEIGHTS_PX = (7, 64)
NO_GLYPH = "\U0010fffd"


class TextRenderer:
    """Blocks of text in the fonts under a directory, rasterised once, since that costs more than warping them."""

    def __init__(self, directory: Path, count: int) -> None:
        paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in {".ttf", ".ttc", ".otf"})
        families: dict[Path, list[tuple[ImageFont.FreeTypeFont, str]]] = {}
        for path in paths:
            with prefix_errors(path):
                font = ImageFont.truetype(path, FONT_PX)
            for alphabet in ALPHABETS:
                if bytes(font.getmask(alphabet[0])) != bytes(font.getmask(NO_GLYPH)):
                    families.setdefault(path.parent, []).append((font, alphabet))
        if not families:
            raise UnbendError(f"{directory}: no TrueType or OpenType fonts found; name their directory in 'fonts'")
        rng, choices = np.random.default_rng(0), list(families.values())
        # By family, or one with many weights would dominate the samples.
        sampled = (choices[index] for index in rng.integers(len(choices), size=count))
        self.blocks = [_render_block(rng, *family[rng.integers(len(family))]) for family in sampled]

    def draw_blocks(self, image: np.ndarray, labels: np.ndarray, rng: np.random.Generator, count: int) -> None:
        """Draw `count` blocks on a float image in 0..255, and on its (H, W, 2) labels of people and text."""
        for _ in range(count):
            block = self.blocks[rng.integers(len(self.blocks))]
            glyphs, lines, plate = cv2.split(_warp_block(block, rng, *image.shape[1::-1]).astype(np.float32) / 255)
            left, top, width, height = cv2.boundingRect((plate > 0).astype(np.uint8))
            if not width:
                continue
            window = np.s_[top : top + height, left : left + width]
            background = image[window]
            # Modulate by the scene's illumination, or a flat colour would identify synthetic text.
            illumination = (
                1 + rng.uniform(0, 0.4) * (cv2.blur(background[..., 1], (15, 15))[..., None] - background.mean()) / 128
            )
            if rng.random() < 0.45:
                background += plate[window][..., None] * (_draw_colour(rng) * illumination - background)
                labels[window] *= 1 - plate[window][..., None]
                if rng.random() < 0.25:
                    continue  # An empty plate is a negative example.
            colour = _draw_colour(rng, background_level=background.mean())
            background += rng.uniform(0.65, 1) * glyphs[window][..., None] * (colour * illumination - background)
            labels[..., 1] = np.maximum(labels[..., 1], lines)


def _render_block(rng: np.random.Generator, font: ImageFont.FreeTypeFont, alphabet: str) -> np.ndarray:
    """Render one to four lines as three channels: the glyphs, the lines' boxes, and the plate behind them."""
    texts = [
        " ".join("".join(rng.choice(list(alphabet), rng.integers(2, 8))) for _ in range(rng.choice([1, 1, 2, 3])))
        for _ in range(rng.choice([1, 1, 1, 2, 3, 4]))
    ]
    texts = [text.title() for text in texts] if rng.random() < 0.2 else texts
    margin, pitch, stroke = int(rng.integers(6, 22)), int(rng.integers(32, 48)), int(rng.random() < 0.25)
    size = int(max(map(font.getlength, texts))) + 2 * margin, pitch * len(texts) + 2 * margin
    glyphs, lines = Image.new("L", size), Image.new("L", size)
    for row, text in enumerate(texts):
        centre = size[0] / 2, margin + pitch * (row + 0.5)
        ImageDraw.Draw(glyphs).text(centre, text, 255, font, "mm", stroke_width=stroke)
        ImageDraw.Draw(lines).rectangle(ImageDraw.Draw(glyphs).textbbox(centre, text, font, "mm", stroke_width=5), 255)
    return np.asarray(Image.merge("RGB", [glyphs, lines, Image.new("L", size, 255)]))


def _warp_block(block: np.ndarray, rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Warp `block` to a random position in a frame, horizontal like a caption or skewed like a sign."""
    scale = np.exp(rng.triangular(*np.log([LINE_HEIGHTS_PX[0], 12, LINE_HEIGHTS_PX[1]]))) / FONT_PX
    block = cv2.resize(block, None, fx=scale * rng.uniform(0.65, 1.25), fy=scale, interpolation=cv2.INTER_AREA)
    size = np.array(block.shape[1::-1])
    centring = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, 1]])
    skew = np.eye(3)
    if rng.random() < 0.7:
        angle_deg = rng.uniform(-180, 180) if rng.random() < 0.15 else rng.normal(0, 10)
        skew[:2] = cv2.getRotationMatrix2D((0, 0), angle_deg, 1)
        skew[1, 0] += rng.normal(0, 0.15)
        skew[2, :2] = rng.uniform(-0.3, 0.3, 2) / size
    translation = np.array([[1, 0, rng.uniform(0, width)], [0, 1, rng.uniform(0, height)], [0, 0, 1]])
    return cv2.warpPerspective(block, translation @ skew @ centring, (width, height))


def _draw_colour(rng: np.random.Generator, background_level: float | None = None) -> np.ndarray:
    """Draw a mostly desaturated colour, with legible contrast to the level `background_level` if that is given."""
    levels = np.arange(10, 256)
    level = rng.choice(levels if background_level is None else levels[np.abs(levels - background_level) > 60])
    return (level + rng.normal(0, rng.choice([6, 50]), 3)).clip(0, 255)
