"""Score blind panorama strips on circular fisheye views rendered from level panoramas.

    python benchmarks/mounting.py PANORAMAS [--count 56] [--mountings ceiling table wall] [--stated]

Each panorama gives a ceiling, a table and a wall camera. A strip's azimuth error is the median difference between a
pixel's column and its true azimuth, after removing the constant offset. It is upright if its up is within 10°.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

import unbend
from unbend.camera import Camera, KannalaBrandt
from unbend.camera.sphere import build_sphere_camera
from unbend.rectify import Framing, choose_view
from unbend.rectify.orientation import compute_aim_rotation

SIDE_PX = 768
PITCHES_DEG = {"ceiling": -90, "table": 90, "wall": -10}
MAX_UPRIGHT_ERROR_DEG = 10


def render_view(panorama, mounting, rng):
    """Return a JPEG-compressed RGB view, its camera, and the rotation from the world's axes to the camera's."""
    angles = np.linspace(0, np.radians(rng.uniform(170, 200)) / 2, 100)
    shape = rng.uniform(-0.5, 0.3)  # From equisolid to almost stereographic.
    radii = (np.tan if shape > 0 else np.sin)(shape * angles) / shape
    radius_px, centre = SIDE_PX * rng.uniform(0.46, 0.49), (SIDE_PX - 1) / 2 + rng.normal(0, 3, 2)
    focal = radius_px / radii[-1]
    camera = Camera(SIDE_PX, SIDE_PX, focal, focal, *centre, KannalaBrandt.fit(angles, radii))
    tilt = compute_aim_rotation(*rng.normal(0, (3, 10, 2) if mounting == "wall" else (3, 3, 3)))
    rotation = tilt @ compute_aim_rotation(rng.uniform(-180, 180), PITCHES_DEG[mounting], 0)
    pixels = np.mgrid[:SIDE_PX, :SIDE_PX].T
    positions = build_sphere_camera(*panorama.shape[1::-1]).project(camera.unproject(pixels)[0] @ rotation)[0]
    positions[..., 1] = positions[..., 1].clip(0, len(panorama) - 1)
    view = cv2.remap(panorama, positions.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
    view[np.linalg.norm(pixels - centre, axis=-1) > radius_px] = 0
    return cv2.imdecode(cv2.imencode(".jpg", view)[1], cv2.IMREAD_COLOR_RGB), camera, rotation


def score_strip(view, camera, rotation):
    """Return the median azimuth and elevation errors and the error of up, in degrees, of the strip `view`."""
    points = np.mgrid[: view.width : 16, : view.height : 16].T.reshape(-1, 2)
    true_rays = camera.unproject(view.to_source(points)[0])[0] @ rotation
    rays = view.reprojection.projection.unproject(view.to_plane(points))
    turns = (rays[:, 2] + 1j * rays[:, 0]) / (true_rays[:, 2] + 1j * true_rays[:, 0])
    turns /= np.abs(turns)
    elevation_errors = np.arcsin(rays[:, 1]) - np.arcsin(true_rays[:, 1])
    up_error = np.arccos(np.clip(view.reprojection.rotation[1] @ rotation[:, 1], -1, 1))
    return np.degrees(
        [np.median(np.abs(np.angle(turns / turns.mean()))), np.median(np.abs(elevation_errors)), up_error]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--count", type=int, default=56, help="panoramas to use")
    parser.add_argument("--mountings", nargs="+", choices=PITCHES_DEG, default=list(PITCHES_DEG))
    parser.add_argument("--stated", action="store_true", help="give calibration the mounting")
    arguments = parser.parse_args()
    paths = sorted(arguments.panoramas.glob("*.webp"))
    scores = {mounting: [] for mounting in arguments.mountings}
    for path in paths[:: max(1, len(paths) // arguments.count)][: arguments.count]:
        panorama = cv2.imread(str(path))
        for mounting, rows in scores.items():
            image, camera, rotation = render_view(panorama, mounting, np.random.default_rng([*path.name.encode()]))
            estimated_camera = unbend.calibrate(image, mounting=mounting if arguments.stated else "auto")
            view = choose_view(estimated_camera, framing=Framing(projection="panorama"))
            rows.append(score_strip(view, camera, rotation))
    for mounting, rows in scores.items():
        azimuth, elevation, up = np.array(rows).T
        figures = {
            "upright_pct": 100 * np.mean(up < MAX_UPRIGHT_ERROR_DEG),
            "azimuth_deg": np.median(azimuth),
            "azimuth_p75_deg": np.quantile(azimuth, 0.75),
            "elevation_deg": np.median(elevation),
        }
        print(mounting, json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
