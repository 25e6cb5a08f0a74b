"""Bytes and streams as inputs."""

import io
import struct
import zlib

import av
import numpy as np
import pytest
from photo_kit import build_exif_block, make_texture, save_image

import unbend
from unbend import UnbendError
from unbend.media import source


class Pipe(io.RawIOBase):
    """A stream that cannot seek and returns short reads. If `is_infinite`, zeros follow `data` indefinitely."""

    def __init__(self, data, is_infinite=False):
        self.stream, self.is_infinite, self.byte_count = io.BytesIO(data), is_infinite, 0

    def read(self, size):
        size = min(size, 1000)
        data = self.stream.read(size) or bytes(size * self.is_infinite)
        self.byte_count += len(data)
        return data


@pytest.mark.parametrize("source_type", [bytes, bytearray, memoryview, io.BytesIO, Pipe])
def test_fix_gives_the_same_result_for_bytes_streams_and_paths(known_camera, source_type):
    path = save_image("a.jpg", np.rot90(make_texture()), exif=build_exif_block(6))
    expected = unbend.fix(path, camera=known_camera, frame="crop").picture
    np.testing.assert_array_equal(
        unbend.fix(source_type(path.read_bytes()), camera=known_camera, frame="crop").picture, expected
    )


def test_calibrate_and_fill_accept_bytes(work_directory):
    path, mask = save_image("a.png"), save_image("mask.png", np.zeros((64, 96, 3), np.uint8))
    assert unbend.calibrate(path.read_bytes()) == unbend.calibrate(path)
    np.testing.assert_array_equal(unbend.fill(path.read_bytes(), mask=Pipe(mask.read_bytes())).picture, make_texture())


def test_calibrate_accepts_clip_bytes_and_fix_rejects_them(work_directory):
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=96, height=64)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(make_texture(), "rgb24")), *stream.encode()])
    data = (work_directory / "a.mp4").read_bytes()
    assert unbend.calibrate(data) == unbend.calibrate("a.mp4")
    with pytest.raises(UnbendError, match="<bytes>: a clip, not an image"):
        unbend.fix(data)


def test_fix_leaves_a_file_open_and_save_never_overwrites_it(known_camera):
    with save_image("a.png").open("rb") as file:
        result = unbend.fix(file, camera=known_camera, frame="crop")
        assert not file.closed
    with pytest.raises(UnbendError, match="never overwritten"):
        result.save("a.png", overwrite=True)


def test_fix_rejects_an_oversized_or_unknown_stream_after_one_chunk(work_directory):
    data = bytearray(save_image("a.png").read_bytes())
    data[16:24] = struct.pack(">II", 30_000, 30_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    for prefix, message in (data, "too large at 30000x30000"), (b"text", "in a format that unbend reads"):
        pipe = Pipe(prefix, is_infinite=True)
        with pytest.raises(UnbendError, match=message):
            unbend.fix(pipe)
        assert pipe.byte_count <= 1 << 20


def test_fix_stops_reading_an_infinite_stream_at_the_limit(work_directory, monkeypatch):
    monkeypatch.setattr(source, "MAX_STREAM_BYTES", 3 << 20)
    with pytest.raises(UnbendError, match="the limit for bytes and streams"):
        unbend.fix(Pipe(save_image("a.png").read_bytes(), is_infinite=True))


def test_fix_raises_type_error_for_a_text_stream(work_directory):
    with save_image("a.png").open() as file, pytest.raises(TypeError, match='mode "rb"'):
        unbend.fix(file)
