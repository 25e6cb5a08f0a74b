"""Metadata that a corrected clip keeps, drops or reports, and metadata that exempts a clip."""

import struct
from pathlib import Path

import av
import numpy as np
import pytest
from video.helpers import CAMERA, compute_mean_error, decode_clip, render_pan, write_clip

import unbend
from unbend.media.clips.boxes import (
    Box,
    _serialize_relocated,
    get_sample_entries,
    parse_visual_entry,
    read_boxes,
    write_faststart,
)
from unbend.media.clips.clip import read_clip
from unbend.media.clips.mp4_metadata import find_xmp

XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
xmp:Rating="5" exif:FocalLengthIn35mmFilm="16"/></rdf:RDF></x:xmpmeta>"""
SPHERICAL_V1 = bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + (
    b"<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
)


def write_mp4(images=None, *, user_data=(), entry=(), track=(), movie=(), **settings):
    """Write clip.mp4 with extra boxes in its udta, video sample entry, trak and moov."""
    path = write_clip("clip.mp4", images or render_pan(2), **settings)
    root = read_boxes(path)
    root.find_all(b"moov", b"udta")[0].children += user_data
    parse_visual_entry(get_sample_entries(root)[0]).children += entry
    root.find_all(b"moov", b"trak")[0].children += track
    root.find_all(b"moov")[0].children += movie
    write_faststart(path, root.find_all(b"moov")[0], [])
    return path


def encode_gpmf(key, value, value_type=b"c"):
    return struct.pack(">4scBH", key, value_type, 1, len(value)) + value + bytes(-len(value) % 4)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov"])
def test_xmp_icc_profile_and_ambient_environment_are_kept(work_directory, name):
    entry = [Box(b"colr", b"prof" + bytes(range(128))), Box(b"amve", struct.pack(">IHH", 3140000, 15635, 16450))]
    source = read_clip(write_mp4(user_data=[Box(b"XMP_", XMP)], entry=entry))
    result = unbend.fix_clip("clip.mp4", name, camera=CAMERA)
    for data_type in ("ICC_PROFILE", "AMBIENT_VIEWING_ENVIRONMENT"):
        assert read_clip(result.path).side_data[data_type] == source.side_data[data_type]
    packet = find_xmp(read_boxes(result.path))
    assert b'Rating="5"' in packet
    assert b"FocalLengthIn35mmFilm" not in packet
    assert "carried" not in result.describe()


def test_notes_list_metadata_missing_from_output(work_directory):
    write_mp4(user_data=[Box(b"XMP_", XMP), Box(b"ZZZZ", b"unknown")], entry=[Box(b"colr", b"prof" + bytes(128))])
    assert unbend.fix_clip("clip.mp4", "a.mp4", camera=CAMERA).notes[1:] == ("ZZZZ box not carried over",)
    assert unbend.fix_clip("clip.mp4", "a.mkv", camera=CAMERA).notes[1:] == (
        "ICC profile, XMP, ZZZZ box not carried over",
    )
    write_clip("clip.mkv", render_pan(2), tags={"OPERATOR": "A", "LENS_FOV": "120"})
    assert unbend.fix_clip("clip.mkv", "b.mkv", camera=CAMERA).notes[1:] == ("tag lens_fov not carried over",)
    assert "operator" in unbend.fix_clip("clip.mkv", "b.mp4", camera=CAMERA).notes[1]


def test_gopro_header_is_kept_without_lens_data(work_directory):
    model = encode_gpmf(b"MINF", b"HERO9")
    calibration = encode_gpmf(b"DEVC", encode_gpmf(b"DVID", b"FOVL") + encode_gpmf(b"ABSC", bytes(4)), b"\0")
    header = encode_gpmf(b"DEVC", model + encode_gpmf(b"VFOV", b"W"), b"\0") + calibration + bytes(64)
    write_mp4(user_data=[Box(b"FIRM", b"HD9.01"), Box(b"GPMF", header)])
    root = read_boxes(unbend.fix_clip("clip.mp4", camera=CAMERA).path)
    assert root.find_all(b"moov", b"udta", b"FIRM")[0].payload == b"HD9.01"
    assert root.find_all(b"moov", b"udta", b"GPMF")[0].payload == encode_gpmf(b"DEVC", model, b"\0")


def test_quicktime_keys_stay_in_the_movie_box(work_directory):
    children = [
        Box(b"hdlr", bytes(8) + b"mdta" + bytes(13)),
        Box(b"keys", struct.pack(">II", 0, 1), [Box(b"mdta", b"com.apple.quicktime.make")]),
        Box(b"ilst", children=[Box(b"\0\0\0\1", children=[Box(b"data", struct.pack(">II", 1, 0) + b"Apple")])]),
    ]
    tags = {"creation_time": "2021-03-04T05:06:07.000000Z"}
    write_mp4(movie=[Box(b"meta", children=children)], tags=tags)
    path = unbend.fix_clip("clip.mp4", camera=CAMERA).path
    assert read_boxes(path).find_all(b"moov", b"meta")[0].serialize() == Box(b"meta", children=children).serialize()
    assert (tags | {"com.apple.quicktime.make": "Apple"}).items() <= decode_clip(path).tags.items()


def test_timecode_and_title_of_an_audio_track_are_kept(work_directory):
    def add_tags(container, _):
        container.streams.audio[0].metadata.update(timecode="10:20:30:00", title="Commentary")

    write_clip("clip.mkv", render_pan(2), audio_codec="aac", configure_streams=add_tags)
    with av.open(unbend.fix_clip("clip.mkv", "out.mp4", camera=CAMERA).path) as container:
        assert container.streams.video[0].metadata["timecode"] == "10:20:30:00"
    with av.open(unbend.fix_clip("out.mp4", camera=CAMERA, force=True).path) as container:
        assert container.streams.audio[0].metadata["name"] == "Commentary"


def test_default_container_keeps_subtitles(work_directory):
    Path("text.srt").write_text("1\n00:00:00,000 --> 00:00:00,200\nHello\n")

    def add_subtitles(container, _):
        with av.open("text.srt") as subtitles:
            packet = next(subtitles.demux())
            packet.stream = container.add_stream_from_template(subtitles.streams[0])
            container.mux(packet)

    result = unbend.fix_clip(write_clip("clip.mkv", configure_streams=add_subtitles), camera=CAMERA)
    with av.open(result.path) as container:
        assert bytes(next(container.demux(subtitles=0))) == b"Hello"
    notes = unbend.fix_clip("clip.mkv", "out.mp4", camera=CAMERA).notes
    assert "subtitle stream 1 (subrip) not carried over" in notes


def test_container_crop_is_applied(work_directory):
    images, lossless = render_pan(2), {"pix_fmt": "yuv444p", "options": {"qp": "0"}}
    expected = decode_clip(unbend.fix_clip(write_clip("unpadded.mp4", images, **lossless), camera=CAMERA).path)
    padded = [np.pad(image, ((8, 8), (16, 16), (0, 0)), constant_values=255) for image in images]
    write_mp4(padded, entry=[Box(b"clap", struct.pack(">8I", 160, 1, 96, 1, 0, 1, 0, 1))], **lossless)
    assert read_clip(Path("clip.mp4")).display.upright_size == (160, 96)
    assert np.array_equal(decode_clip(unbend.fix_clip("clip.mp4", camera=CAMERA).path).images, expected.images)


@pytest.mark.parametrize(
    ("boxes", "reason"),
    [({"track": [Box(b"uuid", SPHERICAL_V1)]}, "360° video"), ({"entry": [Box(b"st3d", b"\0\0\0\0\2")]}, "stereo")],
)
def test_spherical_or_stereo_clip_is_copied_with_the_reason(fix_command, boxes, reason):
    data = write_mp4(**boxes).read_bytes()
    assert reason in fix_command("clip.mp4").out[0]
    assert Path("clip.unbent.mp4").read_bytes() == data
    summary = fix_command("clip.mp4", "--force", "-o", "forced.mp4").out[0]
    assert ("not carried over" in summary) == (reason == "stereo")  # A new geometry invalidates spherical metadata.
    assert "SPHERICAL" not in read_clip(Path("forced.mp4")).side_data


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_corrected_clip_is_not_corrected_again(work_directory, suffix):
    first = unbend.fix_clip(write_clip("clip.mp4", render_pan(2)), f"first{suffix}", camera=CAMERA).path
    second = unbend.fix_clip(first, camera=CAMERA)
    assert "already corrected" in second.describe()
    assert second.path.read_bytes() == first.read_bytes()
    forced = unbend.fix_clip(first, f"forced{suffix}", camera=CAMERA, force=True).path
    assert compute_mean_error(decode_clip(forced).images[0], decode_clip(first).images[0]) > 5


@pytest.mark.parametrize(("media_end", "box_type", "item_format"), [(1000, b"stco", "I"), (2**32 - 1, b"co64", "Q")])
def test_chunk_offsets_move_with_the_media_data(media_end, box_type, item_format):
    box = Box(b"stco", struct.pack(">3I", 0, 1, media_end - 10))
    for parent_type in (b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        box = Box(parent_type, children=[box])
    data = _serialize_relocated(box, media_end)
    assert data.endswith(box_type + struct.pack(f">2I{item_format}", 0, 1, media_end - 10 + len(data)))
