"""Measure the peak memory of `unbend fix -` on a short and a long stream from ffmpeg, in each container."""

import argparse
import os
import subprocess
import sys
import tempfile

import unbend
from unbend.camera import Camera, KannalaBrandt

H264 = "-c:v libx264 -preset ultrafast -qp 8"
OPTIONS_BY_FORMAT = {
    "mpegts": H264,
    "matroska": H264,
    "mp4": f"{H264} -g 30 -movflags frag_keyframe+empty_moov",
    "yuv4mpegpipe": "-an",
    "nut": "-c:v rawvideo -c:a pcm_s16le",
}


def measure_peak_mb(format_name: str, duration_s: int, camera_path: str) -> int:
    sources = f"-f lavfi -i testsrc2=s=160x96:r=30:d={duration_s} -f lavfi -i sine=d={duration_s}:r=8000"
    command = f"ffmpeg -nostdin -v error {sources} {OPTIONS_BY_FORMAT[format_name]} -f {format_name} -"
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE) as producer:
        arguments = [sys.executable, "-m", "unbend", "fix", "-", "--camera", camera_path]
        consumer = subprocess.Popen(arguments, stdin=producer.stdout, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(consumer.pid, 0)
    assert status == 0
    return usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, nargs="+", default=[10, 120])
    parser.add_argument("--formats", nargs="+", choices=OPTIONS_BY_FORMAT, default=OPTIONS_BY_FORMAT)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/camera.json"
        unbend.export(Camera(160, 96, 90, 90, 79.5, 47.5, KannalaBrandt((0, 0, 0, 0))), "unbend", path)
        for name in arguments.formats:
            print(name, *(f"{measure_peak_mb(name, duration_s, path)} MB" for duration_s in arguments.seconds))


if __name__ == "__main__":
    main()
