"""Run one function of this package: `python -m timing.worker once|warm MODULE.FUNCTION DIRECTORY ARGUMENT...`.

It prints the wall and CPU time of the workload that the function returns. `once` also writes the workload's image.
"""

import sys
from importlib import import_module
from pathlib import Path

import cv2

from timing.measure import measure_median_cost, time_call

mode, name, directory, *arguments = sys.argv[1:]
module, _, function = name.partition(".")
workload = getattr(import_module(f"timing.{module}"), function)(Path(directory), *arguments)
if mode == "warm":
    print(*measure_median_cost(lambda: time_call(workload))[:2])
elif workload:
    images = []
    print(*time_call(lambda: images.append(workload()))[:2])
    if images[0] is not None:
        cv2.imwrite(str(Path(directory, "out.jpg")), images[0])
