"""Time unbend against baselines, through the CLI and the Python API, and print a Markdown table.

It needs Unix, ffmpeg and `pip install '.[benchmark]'`. docs/speed.md has the method.
"""

import argparse
import os
import tempfile
from pathlib import Path

from timing.rows import ROWS, TABLE_HEADER, BenchmarkInputs, compile_kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo", type=Path, help="a large, ordinary photo, to be bent by a simulated fisheye")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--megapixels", nargs="+", type=float, default=[0.3, 12, 48], help="default: 0.3 12 48")
    options = parser.parse_args()
    if not options.photo.is_file():
        parser.error(f"{options.photo} is not a file")
    with tempfile.TemporaryDirectory() as directory:
        inputs = BenchmarkInputs(options.photo.absolute(), Path(directory), options.megapixels)
        compile_kernels(inputs, options.rows)
        print(f"Wall time on {os.cpu_count()} cores (CPU time), and the process's peak memory.\n\n{TABLE_HEADER}")
        for row in dict.fromkeys(options.rows):
            for line in ROWS[row](inputs):
                print(line, flush=True)


if __name__ == "__main__":
    main()
