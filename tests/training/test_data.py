import json
import shutil

import cv2
import numpy as np
import pytest

from unbend.camera import camera_from_json
from unbend.errors import UnbendError
from unbend.training.data.arcs import compute_boundary_distance
from unbend.training.data.cameras import PANORAMA_LENSES, draw_random_camera
from unbend.training.data.rectified import compute_enclosing_view, reproject_image
from unbend.training.data.render import render_panorama, render_photo
from unbend.training.data.sources import SourceDirectories, find_sources
from unbend.training.data.views import PHOTO_LENSES


def write_images(directory, *names, size=(32, 16)):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(cv2.imencode(".png", np.zeros(size[::-1], np.uint8))[1])


@pytest.mark.parametrize("seed", range(20))
def test_render_panorama_matches_camera_latitudes(seed):
    rng = np.random.default_rng(seed)
    latitudes = np.repeat(90 - (np.arange(720, dtype=np.float32)[:, None] + 0.5) / 4, 1440, axis=1)
    camera = draw_random_camera(rng, 160, 120, PANORAMA_LENSES)
    pixels = np.stack(np.meshgrid(range(160), range(120)), axis=-1)
    rays, valid = camera.unproject(pixels)
    errors = np.abs(render_panorama(latitudes, camera, rng.uniform(0, 6)) - np.degrees(np.arcsin(rays @ camera.up)))
    assert np.median(errors[valid]) < 0.05


@pytest.mark.parametrize("seed", range(10))
def test_render_photo_samples_only_inside_photo(seed):
    camera = draw_random_camera(np.random.default_rng(seed), 96, 64, PHOTO_LENSES)
    ramp = np.tile(np.arange(300, dtype=np.float32), (200, 1))
    assert (np.diff(render_photo(ramp, camera), axis=1) > 0).all()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_find_sources_splits_by_location_with_any_delimiter(tmp_path, delimiter):
    names = [f"{index}.png" for index in range(20)]
    write_images(tmp_path, *names)
    rows = [
        f"File{delimiter} Location",
        *(f"{name}{delimiter} location {index % 5}" for index, name in enumerate(names)),
    ]
    (tmp_path / "manifest.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    training, validation = (find_sources(tmp_path, split).items for split in ("train", "validation"))
    assert (len(training), len(validation)) == (16, 4)
    assert not {source.location for source in training} & {source.location for source in validation}


def test_find_sources_skips_hidden_files(tmp_path):
    write_images(tmp_path, "a.PNG", "trip/b.png", "._a.png", ".thumbnails/c.png")
    assert [source.path.name for source in find_sources(tmp_path).items] == ["a.PNG", "b.png"]


def test_sources_rejects_invalid_images_by_name(tmp_path):
    write_images(tmp_path, "a.png", size=(30, 20))
    with pytest.raises(UnbendError, match=r"a\.png: 30x20 is no 360"):
        SourceDirectories(panoramas=[tmp_path]).find_split_sources()
    (tmp_path / "b.jpg").write_text("not an image")
    with pytest.raises(UnbendError, match=r"b\.jpg: not a readable image"):
        SourceDirectories(photos=[tmp_path]).find_split_sources()


def test_dataset_writes_seeded_views_with_readable_cameras(command, work_directory, sources):
    directories = ("--panoramas", sources.panoramas[0], "--photos", sources.photos[0], "--side", 96)
    for output, count, seed in (("a", 3, 0), ("b", 2, 0), ("c", 2, 1)):
        assert command("dataset", *directories, "-o", output, "--count", count, "--seed", seed).status == 0
    camera = camera_from_json(json.loads((work_directory / "a/000002.json").read_text()))
    assert cv2.imread("a/000002.png").shape == (camera.height, camera.width, 3)
    first, repeated, other = ((work_directory / output / "000001.png").read_bytes() for output in "abc")
    assert first == repeated != other


@pytest.mark.parametrize("kind", ["panoramas", "photos"])
def test_dataset_writes_five_rop_parts(command, work_directory, sources, kind):
    assert command("dataset", "rop", f"--{kind}", getattr(sources, kind)[0], "-o", "out", "--count", 1).status == 0
    parts = {name: cv2.imread(f"out/000000.{name}.png") for name in ("distorted", "rectified", "mask", "full")}
    labels = json.loads((work_directory / "out/000000.json").read_text())
    camera = camera_from_json(labels)
    rectified, mask = reproject_image(parts["distorted"], camera, compute_enclosing_view(camera))
    assert (rectified == parts["rectified"]).all()
    assert (mask == (parts["mask"][..., 0] == 255)).all()
    assert np.abs(rectified.astype(int) - parts["full"])[~mask].mean() < 3
    assert len(labels["terms"]) == 4 and labels["max_curvature"] > 0
    assert labels["has_true_focal"] == ("up" in labels) == (kind == "panoramas")


@pytest.mark.parametrize("kind", ["panoramas", "photos"])
def test_dataset_writes_borders_with_kind_and_curvature(command, work_directory, sources, kind):
    arguments = (f"--{kind}", getattr(sources, kind)[0], "-o", "out", "--count", 6, "--side", 96)
    assert command("dataset", "borders", *arguments).status == 0
    samples = [json.loads(path.read_text()) for path in sorted(work_directory.glob("out/*.json"))]
    assert len(samples) == 6 and len({labels["mask_kind"] for labels in samples}) > 1
    for index, labels in enumerate(samples):
        blanked, mask, full = (cv2.imread(f"out/{index:06}.{name}.png") for name in ("blank", "mask", "full"))
        assert max(full.shape) == 96 and full.std() > 5 and np.array_equal(blanked, full & ~mask)
        assert labels["blank_share"] == pytest.approx(mask.mean() / 255)
        assert labels["max_curvature"] == compute_boundary_distance(mask[..., 0] > 0)[1]
        assert (getattr(sources, kind)[0] / labels["source"]).exists()


def test_dataset_rejects_output_that_is_not_empty_or_inside_sources(command, work_directory, sources):
    write_images(work_directory, "out/000000.png")
    shutil.copytree(sources.photos[0], "photos")
    before = {path: path.read_bytes() for path in work_directory.rglob("*.*")}
    for output, cause in (
        ("out", "is not empty"),
        ("photos/bent", "lies in photos"),
        ("out/000000.png", "not a directory"),
    ):
        result = command("dataset", "--photos", "photos", "-o", output)
        assert result.status == 1 and len(result.err) == 1 and cause in result.err[0]
    assert {path: path.read_bytes() for path in work_directory.rglob("*.*")} == before


def test_find_sources_rejects_non_utf8_manifest_by_name(tmp_path):
    (tmp_path / "manifest.csv").write_text("file,location\na.png,Zürich", encoding="cp1252")
    with pytest.raises(UnbendError, match=r"manifest\.csv: not UTF-8 text"):
        find_sources(tmp_path)


def test_dataset_samples_every_repeated_panoramas_directory(command, work_directory):
    for name in ("first", "second"):
        write_images(work_directory / name, f"{name}.png")
    arguments = ("--panoramas", "first", "--panoramas", "second", "-o", "out", "--count", 12, "--side", 64)
    assert command("dataset", *arguments).status == 0
    assert {json.loads(path.read_text())["source"] for path in work_directory.glob("out/*.json")} == {
        "first.png",
        "second.png",
    }


def test_sources_splits_each_directory_independently(tmp_path):
    directories = [tmp_path / "first", tmp_path / "second"]
    for directory in directories:
        write_images(directory, *(f"{directory.name}{index}.png" for index in range(3)))
    panoramas, _ = SourceDirectories(directories).find_split_sources("validation")
    assert panoramas.items == tuple(find_sources(directory, "validation").items[0] for directory in directories)
