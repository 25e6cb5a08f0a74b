"""Builds test images and files, and reads them without unbend."""

import io
import zlib
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

Tag, IFD = ExifTags.Base, ExifTags.IFD
GENERATED = b"digitalsourcetype/compositeWithTrainedAlgorithmicMedia"


def make_texture(channels=3, dtype=np.uint8, size=(96, 64), seed=0):
    """Return an (H, W, channels) image of smooth noise, from 35% to 85% of full scale. `size` is (W, H)."""
    coarse = np.random.default_rng(seed).uniform(0.35, 0.85, (size[1] // 12 + 2, size[0] // 12 + 2, channels))
    values = np.atleast_3d(cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR))
    return (values * (1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max)).astype(dtype)


def save_image(path, pixels=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((make_texture() if pixels is None else pixels).squeeze()).save(path, **options)
    return Path(path)


def add_png_chunk(path, chunk_type, body):
    data, chunk = (
        path.read_bytes(),
        len(body).to_bytes(4) + chunk_type + body + zlib.crc32(chunk_type + body).to_bytes(4),
    )
    path.write_bytes(data[:33] + chunk + data[33:])
    return path


def open_image(path):
    return Image.open(io.BytesIO(Path(path).read_bytes()))


def load_pixels(path):
    return np.asarray(open_image(path))


def compute_rmse(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


def build_icc_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def build_exif_block(orientation=1, **exif_tags):
    exif = Image.Exif()
    exif.update({Tag.Make: "Acme", Tag.Artist: "Zoë".encode(), Tag.Orientation: orientation})
    exif[IFD.Exif] = {
        Tag.DateTimeOriginal: "2020:01:02 03:04:05",
        **{Tag[name]: value for name, value in exif_tags.items()},
    }
    exif[IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (48.0, 51.0, 30.0)}
    return exif.tobytes()


def build_xmp_packet(attributes="", elements=""):
    prefixes = {
        "dc": "http://purl.org/dc/elements/1.1/",
        "tiff": "http://ns.adobe.com/tiff/1.0/",
        "exif": "http://ns.adobe.com/exif/1.0/",
        "aux": "http://ns.adobe.com/exif/1.0/aux/",
        "dji": "http://www.dji.com/drone-dji/1.0/",
        "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
        "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
        "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
        "GCamera": "http://ns.google.com/photos/1.0/camera/",
        "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
        "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    }
    namespaces = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in prefixes.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" {namespaces} {attributes}><dc:source>Café &amp; &lt;bar&gt;</dc:source>'
        f"{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()
