import shutil
import subprocess

import pytest
from video.helpers import CAMERA, decode_clip, write_clip

import unbend
from unbend.media.clips.clip import read_clip


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "gbrp"])
def test_fix_clip_keeps_a_lossless_vp9_clip_lossless(work_directory, pixel_format):
    source = write_clip("a.webm", codec="libvpx-vp9", pix_fmt=pixel_format, options={"lossless": "1"})
    assert decode_clip(unbend.fix_clip(source, camera=CAMERA).path).codec == "ffv1"
    assert "lossless vp9 re-encoded as lossy vp9" in unbend.fix_clip(source, "b.webm", camera=CAMERA).notes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("libaom-av1 -aom-params lossless=1", True),
        ("libaom-av1 -aom-params lossless=1:tune-content=screen -tiles 2x2 -pix_fmt yuv444p10le", True),
        ("libaom-av1 -crf 1", False),  # Its keyframe alone is lossless.
        ("libaom-av1 -crf 30", False),
        ("libvpx-vp9 -lossless 1 -error-resilient 1 -pix_fmt yuv420p10le", True),
        ("libvpx-vp9 -crf 4 -b:v 0", False),
    ],
)
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="PyAV has no lossless AV1 encoder")
def test_read_clip_detects_the_lossless_mode(tmp_path, options, expected):
    source = "ffmpeg -v error -f lavfi -i testsrc2=s=160x128 -frames:v 5 -cpu-used 8 -c:v"
    subprocess.run([*source.split(), *options.split(), tmp_path / "a.mkv"], check=True)
    assert read_clip(tmp_path / "a.mkv").is_lossless == expected
