"""A job's identity in a receipt is a stored format."""

import hashlib
import os
from pathlib import Path

import platformdirs
import pytest
from photo_kit import save_image

import unbend
from unbend.batch.identity import encode_job
from unbend.batch.legacy_receipts import encode_legacy_fix
from unbend.camera_files import open_camera
from unbend.cli import build_parser
from unbend.options import FixOptions

# The texts that unbend 0.1.0 hashed for these commands.
FRAMING = (
    "Framing(frame='auto', projection='auto', fov_deg=None, size=None, strength={}, level=False, upright=False, "
    "extend_pct=0.0)"
)
CAMERA = (
    "KnownCamera(label='camera.json', path=PosixPath('camera.json'), name='camera', hints=Hints(name=None, size=None, "
    "model=None, turn_deg=0, focal_mm=None, crop_factor=None, shot=None), imported=Imported(camera=Camera(width=96, "
    "height=64, fx=60.0, fy=60.0, cx=47.5, cy=31.5, lens=KannalaBrandt(dist=(0.0, 0.0, 0.0, 0.0)), up=None, "
    "image_circle=None, verdict=None, uncertainty=None, exif_orientation=None), notes=(), error_px=0.0))"
)
LEGACY_JOBS = {
    "fix --strength 0 --seed 2": f"FixPhoto(framing={FRAMING.format(0.0)}, "
    "filling=Filling(method='both', weights=None, seed=2), camera=None, weights=None)",
    "fix --camera camera.json --strength 0 --no-fill": f"FixPhoto(framing={FRAMING.format(0.0)}, filling=None, "
    f"camera={CAMERA}, weights=None)",
    "fill": "FillPhoto(mask=None, filling=Filling(method='both', weights=None, seed=0), extend_pct=0.0)",
    "calibrate --export opencv": "ExportCamera(calibrate=CalibratePhoto(weights=None, known=None), to='opencv', "
    f"framing={FRAMING.format(1.0)}, crop_factor=None)",
}


def compute_digest(text):
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def get_file_signature(path):
    status = path.stat()
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_legacy_receipt(job_text, source, output, dependencies):
    job_digest = compute_digest(
        f"({('0.1.0', list(map(get_file_signature, dependencies)))!a}, {job_text}, {get_file_signature(source)!a})"
    )
    output_digest = compute_digest(ascii((output.name, output.stat().st_size, output.stat().st_mtime_ns)))
    journal_path = (
        platformdirs.user_cache_path("unbend") / "receipts" / compute_digest(ascii((os.path.realpath("out"),)))
    )
    journal_path.parent.mkdir(parents=True)
    journal_path.write_text(f"\n{output_digest} {job_digest}")


@pytest.mark.parametrize("arguments", LEGACY_JOBS)
def test_a_batch_started_by_0_1_0_resumes_only_with_the_same_options(command, known_camera, arguments):
    for directory in "in", "out":
        Path(directory).mkdir()
    source, suffix = save_image("in/é.png"), "opencv.yaml" if "export" in arguments else "png"
    save_image("in/unfinished.png")
    (output := Path(f"out/é.{suffix}")).write_text("finished")
    write_legacy_receipt(LEGACY_JOBS[arguments], source, output, [Path("camera.json")] * ("--camera" in arguments))
    name, *flags = arguments.split()
    assert command(name, "in", "-o", "out", *flags).status == 0
    assert output.read_text() == "finished" and Path(f"out/unfinished.{suffix}").exists()
    changed = command(name, "in", "-o", "out", *flags, *(["--seed", 1] if name == "fill" else ["--force"]))
    assert changed.status == 1 and all("already exists" in line for line in changed.err[:2])


def test_encode_job_includes_only_public_names_and_changed_values():
    arguments = ["fix", "a", "--fov", "90", "--no-fill", "--size", "4x2", "--frame", "auto", "--jobs", "3"]
    text = encode_job("fix", FixOptions, vars(build_parser().parse_args(arguments)))
    assert text == '{"command": "fix", "fill": false, "fov": 90.0, "size": [4, 2]}'


def test_encode_legacy_fix_keeps_the_legacy_name_of_a_gyroflow_profile(known_camera):
    unbend.export(known_camera, "gyroflow", "lens.json")
    values = vars(build_parser().parse_args(["fix", "a", "--camera", "lens.json"]))
    assert "name='profile', hints=" in encode_legacy_fix(values, open_camera("lens.json"), is_clip=False)
