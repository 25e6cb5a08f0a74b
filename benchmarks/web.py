"""Time the page's first preview and slider redraws in headless Chromium, against a complete `unbend fix`."""

import argparse
import os
import re
import runpy
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from shutil import which
from statistics import median
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from unbend.camera import Camera, KannalaBrandt
from unbend.camera.gravity import up_from_angles

UNBEND = [sys.executable, "-m", "unbend"]
PROJECTIONS = ("rectilinear", "natural")
SLIDER_VALUES = {"strength": np.arange(98, 78, -2) / 100, "fov": np.arange(110, 90, -2)}

# Milliseconds from an input's event to the frame that shows the new preview.
INSTALL_TIMER_JS = """() => {
    let start;
    for (const type of ["input", "change"]) addEventListener(type, () => (start = performance.now()), true);
    window.nextPreview = () => new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            if (document.body.dataset.state !== "draft") return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(document.body, { attributeFilter: ["data-state"] });
    });
}"""
TIME_SLIDER_JS = """async (slider, values) => {
    const times = [];
    for (const value of values) {
        const drawn = nextPreview();
        slider.value = value;
        slider.dispatchEvent(new Event("input"));
        times.push(await drawn);
    }
    return times;
}"""


def render_photo(path: Path) -> Path:
    """Write the demo scene to `path` at 12 MP, with noise that gives it a realistic JPEG size, and return `path`."""
    render = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "square.py"))["render"]
    camera = Camera(1000, 750, 500, 500, 499.5, 374.5, KannalaBrandt((0, 0, 0, 0)), tuple(up_from_angles(0, 7)))
    pixels = cv2.resize(render(camera, supersampling=1), (4000, 3000), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(cv2.add(pixels, np.random.default_rng(0).integers(0, 12, pixels.shape, np.uint8))).save(
        path, quality=95
    )
    return path


def time_fix_ms(photo: Path, output: Path) -> float:
    start = time.perf_counter()
    subprocess.run([*UNBEND, "fix", photo, "-o", output, "--overwrite"], check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)


def time_first_preview_ms(page: Page, photo: Path) -> float:
    page.evaluate("() => { window.drawn = nextPreview(); }")
    page.set_input_files("#photo-files", photo)
    elapsed_ms = page.evaluate("drawn")
    page.wait_for_selector("[data-state=final]")
    return elapsed_ms


def read_cpu_ms(process_id: int) -> float:
    """Return the user and system time of a process so far. It reads Linux's /proc."""
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return 1000 * (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_redraws(page: Page, server_id: int) -> dict[str, tuple[list[float], float]]:
    """Return each redraw's milliseconds and the server's mean CPU milliseconds, by projection and slider."""
    redraws = {}
    page.route("**/after?*", lambda route: route.abort())  # A final render would add to the CPU time.
    for projection, (name, values) in product(PROJECTIONS, SLIDER_VALUES.items()):
        page.click("#reset")
        page.select_option("#projection", projection)
        page.wait_for_selector("[data-state=failed]")
        start_cpu_ms = read_cpu_ms(server_id)
        times_ms = page.locator(f"#{name}").evaluate(TIME_SLIDER_JS, values.tolist())
        redraws[f"{projection} {name}"] = times_ms, (read_cpu_ms(server_id) - start_cpu_ms) / len(values)
    return redraws


def open_page(page: Page, url: str) -> None:
    page.set_default_timeout(300_000)
    page.goto(url)
    page.wait_for_selector("#pick:enabled")
    page.evaluate(INSTALL_TIMER_JS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="a bent photo (default: a rendered one of 12 MP)")
    parser.add_argument("--browser", default="chromium")
    parser.add_argument("--repeats", dest="repeat_count", type=int, default=2, help="the fastest run is reported")
    options = parser.parse_args()
    if not (browser := which(options.browser)):
        parser.error(f"{options.browser} is not installed")

    with TemporaryDirectory() as directory:
        photo = options.photo or render_photo(Path(directory, "square.jpg"))
        fix_ms = min(time_fix_ms(photo, Path(directory, f"out{photo.suffix}")) for _ in range(options.repeat_count))
        with subprocess.Popen([*UNBEND, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http\S+", server.stdout.readline())[0]
                with sync_playwright() as playwright:
                    chromium = playwright.chromium.launch(executable_path=browser, args=["--disable-gpu"])
                    page = chromium.new_page(viewport={"width": 1440, "height": 900})
                    open_page(page, url)
                    first_ms = min(time_first_preview_ms(page, photo) for _ in range(options.repeat_count))
                    redraws = time_redraws(page, server.pid)
            finally:
                server.terminate()

    print(f"{'unbend fix, whole process':28}{fix_ms:7.0f} ms")
    print(f"{'first preview':28}{first_ms:7.0f} ms  {first_ms / fix_ms:.2f} of that")
    for name, (times, cpu_ms) in redraws.items():
        print(f"{f'{name}, median':28}{median(times):7.0f} ms  worst {max(times):.0f} ms, server CPU {cpu_ms:.0f} ms")


if __name__ == "__main__":
    main()
