"""The image file formats, their signatures and their capabilities."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from unbend.errors import UnbendError
from unbend.limits import MAX_SIDE_PX


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes  # A regular expression that matches the start of a file.
    codec_name: str
    sample_types: tuple[str, ...] = ()  # In ascending bit depth. Empty for a read-only format.
    supports_alpha: bool = True
    supports_cmyk: bool = False
    supports_cicp: bool = False
    max_side_px: int = MAX_SIDE_PX

    @property
    def codec(self) -> ModuleType:
        """The codec module. It is imported lazily, so that reading a JPEG does not load the HEIF library."""
        return import_module(f"unbend.media.codecs.{self.codec_name}")


_TO_16_BIT = ("uint8", "uint16")
JPEG = Format(
    "JPEG",
    (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    rb"\xff\xd8\xff",
    "jpeg",
    ("uint8",),
    supports_alpha=False,
    supports_cmyk=True,
)
PNG = Format("PNG", (".png",), rb"\x89PNG", "png", _TO_16_BIT, supports_cicp=True)
WEBP = Format("WebP", (".webp",), rb"RIFF....WEBP", "webp", ("uint8",), max_side_px=16_383)
TIFF = Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", "tiff", (*_TO_16_BIT, "float32"), supports_cmyk=True)
# A brand may be at any index of the list after "ftyp". AVIF is matched first because it also lists "mif1".
AVIF = Format(
    "AVIF", (".avif",), rb"....ftyp(....){0,8}avi[fs]", "avif", _TO_16_BIT, supports_cicp=True, max_side_px=16_384
)
HEIF = Format(
    "HEIF", (".heic", ".heif", ".hif"), rb"....ftyp(....){0,8}(hei[cxms]|mif1)", "heif", _TO_16_BIT, supports_cicp=True
)
BMP = Format("BMP", (".bmp",), rb"BM....\0\0\0\0", "read_only")
GIF = Format("GIF", (".gif",), rb"GIF8[79]a", "read_only")
NETPBM = Format("Netpbm", (".ppm", ".pgm", ".pbm", ".pnm"), rb"P[1-6]\s", "read_only")
RAW_SUFFIXES = (
    *(".3fr", ".arq", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".k25", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".ori", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
    ".x3f",
)
# The signatures are those of RAF, CR3, CRW, ORF, RW2, MRW and X3F. Most other raw formats have TIFF's.
RAW = Format(
    "raw",
    (*RAW_SUFFIXES, ".raw", ".bay", ".cap", ".mdc", ".sti"),  # Files that are not photos have these suffixes too.
    rb"FUJIFILM|....ftypcrx |II....HEAPCCDR|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb",
    "raw",
)

FORMATS = (JPEG, PNG, WEBP, TIFF, RAW, AVIF, HEIF, BMP, GIF, NETPBM)
PHOTO_SUFFIXES = frozenset(suffix for candidate in FORMATS if candidate is not RAW for suffix in candidate.suffixes)
SIGNATURE_BYTES = 64


def find_format(prefix: bytes) -> Format | None:
    """Return the format whose signature matches `prefix`, a file's first `SIGNATURE_BYTES` or more, or None."""
    return next((candidate for candidate in FORMATS if re.match(candidate.signature, prefix, re.DOTALL)), None)


def detect_format(prefix: bytes, suffix: str = "") -> Format:
    """Return the format whose signature matches `prefix`, or raise `UnbendError`.

    `suffix`, of the file's name, identifies a raw file that has TIFF's signature or none.
    """
    if not prefix:
        raise UnbendError("the file is empty")
    file_format = find_format(prefix)
    if file_format in (TIFF, None) and suffix.lower() in RAW.suffixes:
        return RAW
    if file_format:
        return file_format
    names = ", ".join(candidate.name for candidate in FORMATS)
    raise UnbendError(f"not an image in a format that unbend reads ({names})")


def select_output_format(path: Path, copied_format: Format | None = None) -> Format:
    """Return the writable format for the suffix of `path`, or raise `UnbendError`.

    `copied_format`, the format of an unchanged source, is accepted even if it is read-only: a copy needs no encoder.
    """
    if copied_format and copied_format is not RAW and path.suffix.lower() in copied_format.suffixes:
        return copied_format
    writable = [candidate for candidate in FORMATS if candidate.sample_types]
    for candidate in writable:
        if path.suffix.lower() in candidate.suffixes:
            return candidate
    suffixes = ", ".join(candidate.suffixes[0] for candidate in writable)
    raise UnbendError(f"{path}: the name must end in one of {suffixes}")


@dataclass(frozen=True)
class Header:
    """The properties of a file that are known without decoding its pixels. Sizes are in pixels."""

    format: Format
    width: int
    height: int
    is_cmyk: bool = False

    def select_output_suffix(self, source_path: Path, *, needs_alpha: bool = False) -> str:
        """Return the suffix of `source_path` if its format can store the result, else that of a lossless format."""
        if self.format is RAW:
            return TIFF.suffixes[0]
        if not self.format.sample_types or (needs_alpha and not self.format.supports_alpha):
            return (TIFF if self.is_cmyk else PNG).suffixes[0]
        return self.get_copy_suffix(source_path)

    def get_copy_suffix(self, source_path: Path) -> str:
        """Return the suffix for a byte-for-byte copy: that of `source_path`, unless it belongs to another format."""
        if self.format is RAW:  # It is developed instead.
            return self.select_output_suffix(source_path)
        return source_path.suffix if source_path.suffix.lower() in self.format.suffixes else self.format.suffixes[0]
