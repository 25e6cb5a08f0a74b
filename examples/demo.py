"""Render a town square through a simulated fisheye, and let unbend straighten it without being told the lens.

Usage: python examples/demo.py DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from square import render

import unbend
from unbend.camera import Camera, KannalaBrandt
from unbend.camera.gravity import up_from_angles

# An equidistant lens of 143°, about as wide as a full-frame fisheye.
FISHEYE = Camera(1200, 800, 480, 480, 599.5, 399.5, KannalaBrandt((0, 0, 0, 0)), tuple(up_from_angles(0, 7)))
PANEL = (660, 440)
GAP_PX = 8


def build_montage(panels: dict[str, np.ndarray]) -> Image.Image:
    montage = Image.new("RGB", (len(panels) * (PANEL[0] + GAP_PX) - GAP_PX, PANEL[1]), "white")
    draw, font = ImageDraw.Draw(montage), ImageFont.load_default(17)
    for index, (caption, pixels) in enumerate(panels.items()):
        left = index * (PANEL[0] + GAP_PX)
        montage.paste(Image.fromarray(pixels).resize(PANEL, Image.Resampling.LANCZOS), (left, 0))
        draw.rounded_rectangle((left + 10, 10, left + 30 + font.getlength(caption), 40), 6, "#1b1f27")
        draw.text((left + 20, 25), caption, "white", font, anchor="lm")
    return montage


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    print("Rendering a town square through a simulated fisheye lens...")
    before = render(FISHEYE)
    Image.fromarray(before).save(output_directory / "square.jpg", quality=95)

    print("Straightening it, as `unbend fix square.jpg` does (the first run also compiles)...")
    result = unbend.fix(output_directory / "square.jpg")
    result.save(output_directory / "square.unbent.jpg", overwrite=True)
    print(f"  {result.describe()}")
    print(f"  field of view: {result.camera.hfov_deg:.0f}° estimated, {FISHEYE.hfov_deg:.0f}° simulated")

    montage = build_montage({"A render through a simulated fisheye": before, "unbend fix": result.picture})
    montage.save(output_directory / "before-after.jpg", quality=85, optimize=True)
    print(f"Open {output_directory / 'before-after.jpg'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
