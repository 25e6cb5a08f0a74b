"""lensfun import and export, compared with the library itself."""

from xml.etree import ElementTree

import lensfunpy
import numpy as np
import pytest
from camera_kit import CAMERAS, sample_rays_and_pixels
from scipy.optimize import minimize_scalar

import unbend
from unbend import UnbendError
from unbend.camera_files import CaptureMetadata, Hints, open_camera

ZOOM = """<!DOCTYPE lensdatabase SYSTEM "lensfun-database.dtd">
<lensdatabase version="1"><lens>
  <maker>Acme</maker><model>10-30mm f/4</model><model lang="de">Zoom</model><mount>A</mount>
  <cropfactor>{crop}</cropfactor><type>{type}</type><center x="0.02" y="-0.01"/>
  <calibration>
    <distortion model="ptlens" focal="10" a="0.01" b="-0.04" c="0.01"/>
    <distortion model="ptlens" focal="14" a="0.008" b="-0.02"/>
    <distortion model="ptlens" focal="22" a="0.002" b="0.001" c="-0.002"/>
    <distortion model="ptlens" focal="30" b="0.006"/>
  </calibration>
</lens></lensdatabase>"""


def write_zoom_file(directory, crop=1.5, projection="rectilinear"):
    (directory / "zoom.xml").write_text(ZOOM.format(crop=crop, type=projection))
    return "zoom.xml"


def load_first_lens(path):
    return lensfunpy.Database(paths=[str(path)], load_common=False, load_bundled=False).lenses[0]


def compute_lensfun_error_px(camera, lens, crop_factor, focal_mm):
    """Return the maximum error in px. lensfun outputs a pinhole image at its own scale, so that scale is fitted."""
    modifier = lensfunpy.Modifier(lens, crop_factor, camera.width, camera.height)
    flags = lensfunpy.ModifyFlags.DISTORTION | lensfunpy.ModifyFlags.GEOMETRY
    modifier.initialize(focal_mm, 8, scale=1, flags=flags)
    spans = np.array([camera.width, camera.height]) - 1
    centre = (spans + np.array([lens.center_x, lens.center_y]) * spans.min()) / 2
    rays, pixels = sample_rays_and_pixels(camera, 15)
    rays, pixels = rays[rays[:, 2] > 0.1], pixels[rays[:, 2] > 0.1]

    def compute_error_px(focal_px):
        outputs = centre + focal_px * rays[:, :2] / rays[:, 2:]
        sources = [modifier.apply_geometry_distortion(x, y, 1, 1)[0, 0] for x, y in outputs]
        return np.linalg.norm(sources - pixels, axis=-1).max()

    return minimize_scalar(compute_error_px, bounds=(0.9 * camera.fx, 1.1 * camera.fx), method="bounded").fun


@pytest.mark.parametrize("name", ["five terms", "rational", "fisheye", "ideal fisheye"])
@pytest.mark.parametrize(("crop_factor", "exif_focal_mm"), [(None, 24), (5.6, 3)])
def test_export_matches_lensfun_within_reported_error(work_directory, name, crop_factor, exif_focal_mm):
    export = unbend.export(CAMERAS[name], "lensfun", "lens.xml", crop_factor=crop_factor)
    error_px = compute_lensfun_error_px(CAMERAS[name], load_first_lens("lens.xml"), crop_factor or 1, exif_focal_mm)
    assert error_px <= export.error_px < 1


@pytest.mark.parametrize("projection", ["rectilinear", "fisheye", "equisolid", "stereographic"])
@pytest.mark.parametrize(("focal_mm", "crop_factor"), [(12, 1.5), (17, 2.0), (30, 1.5)])
def test_read_zoom_matches_lensfun(work_directory, projection, focal_mm, crop_factor):
    hints = Hints(size=(900, 600), focal_mm=focal_mm, crop_factor=crop_factor)
    imported = open_camera(write_zoom_file(work_directory, projection=projection), hints).read()
    assert (
        compute_lensfun_error_px(imported.camera, load_first_lens("zoom.xml"), crop_factor, focal_mm)
        <= imported.error_px
    )
    assert imported.camera.fx == pytest.approx(focal_mm * crop_factor * 900 / 36, rel=0.03)


def test_open_camera_finds_database_lens_by_words():
    imported = open_camera("lensfun:gopro hd2", Hints(size=(800, 600))).read()
    lenses = lensfunpy.Database(load_common=False).lenses
    lens = next(lens for lens in lenses if lens.maker == "GoPro" and lens.min_focal == 2.5 and lens.crop_factor > 6.3)
    assert "HD2" in imported.notes[0]
    assert compute_lensfun_error_px(imported.camera, lens, 6.4, 2.5) <= imported.error_px


def test_read_uses_exif_focal_length_and_crop_factor(work_directory):
    from_photo = (
        open_camera(write_zoom_file(work_directory))
        .read(CaptureMetadata(900, 600, 1, focal_mm=17, crop_factor=2))
        .camera
    )
    with pytest.warns(UserWarning, match="fit error"):
        assert from_photo == unbend.read_camera("zoom.xml", size=(900, 600), focal_mm=17, crop_factor=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"focal_mm": 12}, "--camera-size"),
        ({"size": (900, 600)}, "10 to 30 mm; give --focal-mm"),
        ({"size": (900, 600), "focal_mm": 50}, "not at 50 mm"),
        ({"size": (900, 600), "focal_mm": 12, "crop_factor": 1}, "does not cover"),
        ({"size": (960, 540), "focal_mm": 12}, "aspect ratio"),
        ({"name": "Other 50mm"}, "closest are 'Acme 10-30mm f/4'"),
    ],
)
def test_read_camera_rejects_missing_or_invalid_hints(work_directory, options, cause):
    with pytest.raises(UnbendError, match=rf"zoom\.xml: .*{cause}"):
        unbend.read_camera(write_zoom_file(work_directory), **options)


def test_export_escapes_name_in_xml(work_directory):
    name = "</model><evil a='1'/> & é"
    unbend.export(CAMERAS["fisheye"], "lensfun", "lens.xml", name=f"{name}\0")
    assert ElementTree.parse("lens.xml").findtext("lens/model") == name
    assert load_first_lens("lens.xml").model == name


def test_fisheye_export_has_only_elements_that_both_lensfun_branches_parse():
    database = ElementTree.fromstring(unbend.export(CAMERAS["fisheye"], "lensfun").files[0][1])
    assert [element.tag for element in database.find("lens/calibration")] == ["distortion", "field_of_view"]


@pytest.mark.parametrize(
    "element", ['<field_of_view focal="10" fov="120"/>', '<real-focal-length focal="10" real-focal="11"/>']
)
def test_read_explicit_geometry_matches_lensfun(work_directory, element):
    text = ZOOM.format(crop=1.5, type="equisolid").replace("</calibration>", f"{element}</calibration>")
    (work_directory / "zoom.xml").write_text(text)
    imported = open_camera("zoom.xml", Hints(size=(900, 600), focal_mm=10)).read()
    assert compute_lensfun_error_px(imported.camera, load_first_lens("zoom.xml"), 1.5, 10) <= imported.error_px
