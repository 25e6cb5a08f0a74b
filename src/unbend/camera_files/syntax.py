"""Parse JSON, XML and NumPy archives to dicts, lists and scalars. Nothing in a file is executed or fetched."""

import base64
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from unbend.errors import UnbendError

# A camera's arrays are tiny. Larger members of an archive are poses or maps, and are skipped.
MAX_ARRAY_BYTES = 1024
_SPACE = re.compile(r"\s*")
_JSON_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
# OpenCV's base64 block starts with its element type, padded with spaces to 24 bytes.
_BASE64_BLOCK = re.compile(r"(?:\$base64\$)?([A-Za-z0-9+/]{8}(?:ICAg){6})([A-Za-z0-9+/=\s]*)")
_BASE64_TYPES = {"u": "u1", "c": "i1", "w": "<u2", "s": "<i2", "i": "<i4", "h": "<f2", "f": "<f4", "d": "<f8"}


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8, with or without a byte order mark, and normalise its line endings to LF."""
    try:
        return "\n".join(data.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise build_encoding_error(error.start) from error


def build_encoding_error(byte_offset: int) -> UnbendError:
    return UnbendError(f"not a camera file, or not UTF-8 text (invalid byte at offset {byte_offset}); save it as UTF-8")


def decompress_gzip(data: bytes, max_bytes: int) -> bytes:
    """Return at most `max_bytes` of decompressed `data`. OpenCV's FileStorage compresses files named *.gz."""
    try:
        with gzip.open(io.BytesIO(data)) as file:
            return file.read(max_bytes)
    except (OSError, EOFError, zlib.error) as error:
        raise UnbendError(f"not a valid gzip file ({error})") from error


def parse_json(data: bytes) -> list[Any]:
    """Return the top-level values of `data`, with lists flattened."""
    try:
        try:
            values = [json.loads(data, object_pairs_hook=build_unique_dict)]
        except json.JSONDecodeError as error:
            values = _parse_json_sequence(error.doc)
    except UnicodeDecodeError as error:
        raise build_encoding_error(error.start) from error
    except ValueError as error:
        raise UnbendError(f"not valid JSON ({error})") from error
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _parse_json_sequence(text: str) -> list[Any]:
    """Parse consecutive values, as `calibrate --json` prints them, skipping OpenCV's and instant-ngp's comments."""
    text = _JSON_STRING_OR_COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    decoder, values, end = json.JSONDecoder(object_pairs_hook=build_unique_dict), [], 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, start)
        values.append(value)
    return values


def dump_yaml(mapping: dict[str, Any]) -> bytes:
    import yaml

    return yaml.safe_dump(mapping, sort_keys=False, default_flow_style=None, width=1000, encoding="utf-8")


def dump_json(mapping: dict[str, Any]) -> bytes:
    return (json.dumps(mapping, indent=2) + "\n").encode()


def parse_xml(data: bytes) -> Element:
    try:
        return ElementTree.fromstring(data.lstrip())
    except DefusedXmlException as error:
        raise UnbendError("its XML declares entities, which are not allowed in a camera file") from error
    except (ParseError, ValueError, LookupError) as error:
        raise UnbendError(f"not valid XML ({error})") from error


def from_storage_xml(element: Element) -> Any:
    """Convert OpenCV's XML, in which list elements are all named "_", to dicts, lists and strings."""
    if len(element) == 0:
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":
        return [from_storage_xml(child) for child in element]
    return build_unique_dict((child.tag, from_storage_xml(child)) for child in element)


def split_numbers(text: str) -> list[Any]:
    """Return the elements of a list stored in `text`, whitespace-separated or as FileStorage's base64 block."""
    if not (match := _BASE64_BLOCK.fullmatch(text.strip())):
        return text.split()
    try:
        element_type = base64.b64decode(match[1]).decode().strip().lstrip("0123456789")
        return np.frombuffer(base64.b64decode(match[2]), _BASE64_TYPES[element_type]).tolist()
    except (ValueError, KeyError) as error:
        raise UnbendError("its base64 data is truncated, or is not an array of one numeric type") from error


def parse_npz(data: bytes) -> dict[str, Any]:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            small_names = [member.filename for member in archive.zip.infolist() if member.file_size <= MAX_ARRAY_BYTES]
            arrays = {name.removesuffix(".npy"): np.squeeze(archive[name]) for name in small_names}
    except Exception as error:  # zipfile, its codecs and NumPy's parser raise unrelated types.
        raise UnbendError("not a NumPy archive of plain arrays") from error
    # An array without bytes may still have a billion rows.
    return {name: array.tolist() if array.nbytes else [] for name, array in arrays.items()}


def build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping and mapping[key] != value:
            raise UnbendError(f"{key!r} appears twice, with different values")
        mapping[key] = value
    return mapping
