"""The item structure of a HEIF or AVIF file (ISO/IEC 23008-12), of which the codec libraries expose only a part."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from unbend.camera.orientation import ORIENTATION_MATRICES

IMAGE_TYPES = (b"av01", b"hvc1", b"grid", b"iden", b"iovl")
_ORIENTATION_BY_TRANSFORM = {b"irot": (1, 8, 3, 6), b"imir": (4, 2)}  # Indexed by the property's one byte.


class Property(NamedTuple):
    type: bytes
    body: bytes
    is_essential: bool = False


@dataclass
class Item:
    """`info` is the remainder of the `infe` box: a name and, for MIME items, a content type. `extents` is the data."""

    type: bytes
    info: bytes = b"\0"
    is_hidden: bool = False
    extents: list[bytes | memoryview] = field(default_factory=list)
    properties: list[Property] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        return b"".join(self.extents)

    def select_properties(self, *types: bytes) -> list[Property]:
        return [entry for entry in self.properties if entry.type in types]

    def compute_orientation(self) -> int:
        """Return the EXIF orientation that equals this item's rotation and mirroring."""
        matrix = np.eye(2, dtype=int)
        for entry in self.select_properties(*_ORIENTATION_BY_TRANSFORM):
            orientations = _ORIENTATION_BY_TRANSFORM[entry.type]
            matrix = ORIENTATION_MATRICES[orientations[entry.body[0] % len(orientations)]] @ matrix
        return next(
            orientation for orientation, candidate in ORIENTATION_MATRICES.items() if (matrix == candidate).all()
        )


@dataclass
class ItemFile:
    """`brands` is the body of `ftyp`. `groups` holds (type, item IDs). `box_types` lists the top-level boxes."""

    brands: bytes
    primary_id: int
    items: dict[int, Item]
    groups: list[tuple[bytes, list[int]]] = field(default_factory=list)
    box_types: tuple[bytes, ...] = ()

    @property
    def primary(self) -> Item:
        return self.items[self.primary_id]

    def list_inputs(self, item_id: int) -> list[int]:
        """Return `item_id`, then the IDs of all images that it is derived from, such as a grid's tiles."""
        item_ids = [item_id]
        for current_id in item_ids:
            item_ids += [
                input_id for input_id in self.items[current_id].references.get(b"dimg", ()) if input_id not in item_ids
            ]
        return item_ids

    def extract_image(self, item_id: int) -> ItemFile:
        """Return a file with `item_id` as its primary item, and with no metadata or auxiliary images."""
        items = {}
        for current_id in self.list_inputs(item_id):
            item = self.items[current_id]
            items[current_id] = replace(
                item,
                is_hidden=current_id != item_id,
                properties=[entry for entry in item.properties if entry.type != b"auxC"],
                references={
                    reference_type: targets
                    for reference_type, targets in item.references.items()
                    if reference_type == b"dimg"
                },
            )
        return ItemFile(self.brands.replace(b"tmap", b"mif1"), item_id, items)

    def count_images(self) -> int:
        """Return the number of top-level images, which excludes tiles, thumbnails and auxiliary images."""
        input_ids = {input_id for item in self.items.values() for input_id in item.references.get(b"dimg", ())}
        return 1 + sum(
            item.type in IMAGE_TYPES and not item.is_hidden and not item.references.keys() & {b"auxl", b"thmb"}
            for item_id, item in self.items.items()
            if item_id != self.primary_id and item_id not in input_ids
        )


class _ByteReader:
    def __init__(self, data: memoryview) -> None:
        self.remaining = data

    def read_integer(self, byte_count: int) -> int:
        if byte_count > len(self.remaining):
            raise EOFError
        value, self.remaining = int.from_bytes(self.remaining[:byte_count]), self.remaining[byte_count:]
        return value

    def read_version_and_flags(self) -> tuple[int, int]:
        return self.read_integer(1), self.read_integer(3)


def parse_items(data: bytes) -> ItemFile:
    """Parse a file that libheif has opened, so that its item counts are bounded. Extents are views of `data`."""
    top_level_boxes = dict(_iterate_boxes(memoryview(data)))
    meta_boxes = dict(_iterate_boxes(top_level_boxes[b"meta"][4:]))
    items = dict(_parse_item_infos(meta_boxes[b"iinf"]))
    for item_id, extents in _parse_locations(
        meta_boxes[b"iloc"], memoryview(data), meta_boxes.get(b"idat", memoryview(b""))
    ):
        if item_id in items:
            items[item_id].extents = extents
    for item_id, entry in _parse_properties(meta_boxes[b"iprp"]):
        if item_id in items:
            items[item_id].properties.append(entry)
    for item_id, box_type, targets in _parse_references(meta_boxes[b"iref"]) if b"iref" in meta_boxes else ():
        if item_id in items:
            items[item_id].references.setdefault(box_type, []).extend(target for target in targets if target in items)
    groups = [
        (box_type, np.frombuffer(body, ">u4", int.from_bytes(body[8:12]), 12).tolist())
        for box_type, body in _iterate_boxes(meta_boxes.get(b"grpl", memoryview(b"")))
    ]
    return ItemFile(
        bytes(top_level_boxes[b"ftyp"]), int.from_bytes(meta_boxes[b"pitm"][4:]), items, groups, tuple(top_level_boxes)
    )


def _iterate_boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        size, box_type = struct.unpack_from(">I4s", data)
        start, end = (16, int.from_bytes(data[8:16])) if size == 1 else (8, size or len(data))
        if end < start:
            return
        yield box_type, data[start:end]
        data = data[end:]


def _parse_item_infos(iinf: memoryview) -> Iterator[tuple[int, Item]]:
    for _, body in _iterate_boxes(iinf[8 if iinf[0] else 6 :]):
        reader = _ByteReader(body)
        version, flags = reader.read_version_and_flags()
        item_id = reader.read_integer(4 if version > 2 else 2)
        yield item_id, Item(bytes(reader.remaining[2:6]), bytes(reader.remaining[6:]), is_hidden=bool(flags & 1))


def _parse_locations(
    iloc: memoryview, file: memoryview, idat: memoryview
) -> Iterator[tuple[int, list[bytes | memoryview]]]:
    reader = _ByteReader(iloc)
    version, _ = reader.read_version_and_flags()
    offset_size, length_size = divmod(reader.read_integer(1), 16)
    base_size, index_size = divmod(reader.read_integer(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(reader.read_integer(id_size)):
        item_id = reader.read_integer(id_size)
        source = idat if version and reader.read_integer(2) & 15 == 1 else file
        reader.read_integer(2)  # The data reference index.
        base = reader.read_integer(base_size)
        extents: list[bytes | memoryview] = []
        for _ in range(reader.read_integer(2)):
            reader.read_integer(index_size if version else 0)
            offset, length = base + reader.read_integer(offset_size), reader.read_integer(length_size)
            extents.append(source[offset:][: length or None])
        yield item_id, extents


def _parse_properties(iprp: memoryview) -> Iterator[tuple[int, Property]]:
    boxes = list(_iterate_boxes(iprp))
    properties = [(box_type, bytes(body)) for box_type, body in _iterate_boxes(dict(boxes)[b"ipco"])]
    for reader in (_ByteReader(body) for box_type, body in boxes if box_type == b"ipma"):
        version, flags = reader.read_version_and_flags()
        entry_size = 2 if flags & 1 else 1
        for _ in range(reader.read_integer(4)):
            item_id = reader.read_integer(4 if version else 2)
            for _ in range(reader.read_integer(1)):
                is_essential, index = divmod(reader.read_integer(entry_size), 1 << 8 * entry_size - 1)
                if index:
                    yield item_id, Property(*properties[index - 1], bool(is_essential))


def _parse_references(iref: memoryview) -> Iterator[tuple[int, bytes, list[int]]]:
    id_size = 4 if iref[0] else 2
    for box_type, body in _iterate_boxes(iref[4:]):
        reader = _ByteReader(body)
        item_id = reader.read_integer(id_size)
        yield item_id, box_type, [reader.read_integer(id_size) for _ in range(reader.read_integer(2))]


def serialize_items(file: ItemFile) -> bytes:
    """Return `file` as bytes. Item IDs must fit in 16 bits, and the data in 4 GB."""
    ftyp = _pack_box(b"ftyp", file.brands)
    data_offset = len(ftyp) + len(_pack_meta(file, 0)) + 8
    extents = [extent for item in file.items.values() for extent in item.extents]
    mdat_header = struct.pack(">I4s", 8 + sum(map(len, extents)), b"mdat")
    return b"".join([ftyp, _pack_meta(file, data_offset), mdat_header, *extents])


def _pack_meta(file: ItemFile, data_offset: int) -> bytes:
    locations, infos, references, associations = [], [], [], []
    property_indices: dict[bytes, int] = {}  # The 1-based index of each distinct property box.
    for item_id, item in file.items.items():
        if size := sum(map(len, item.extents)):
            locations.append(struct.pack(">HHHII", item_id, 0, 1, data_offset, size))
            data_offset += size
        infos.append(_pack_box(b"infe", struct.pack(">BxxBHH4s", 2, item.is_hidden, item_id, 0, item.type), item.info))
        for box_type, targets in item.references.items():
            references.append(
                _pack_box(box_type, struct.pack(f">{2 + len(targets)}H", item_id, len(targets), *targets))
            )
    for item_id, item in sorted(file.items.items()):
        entries = [
            entry.is_essential << 15
            | property_indices.setdefault(_pack_box(entry.type, entry.body), len(property_indices) + 1)
            for entry in item.properties
        ]
        if entries:
            associations.append(struct.pack(f">HB{len(entries)}H", item_id, len(entries), *entries))
    groups = [
        _pack_box(box_type, struct.pack(f">4x{2 + len(members)}I", group_id, len(members), *members))
        for group_id, (box_type, members) in enumerate(file.groups, max(file.items) + 1)
    ]
    ipma = _pack_box(b"ipma", struct.pack(">II", 1, len(associations)), *associations)
    return _pack_box(
        b"meta",
        bytes(4),
        _pack_box(b"hdlr", bytes(8), b"pict", bytes(13)),
        _pack_box(b"pitm", struct.pack(">4xH", file.primary_id)),
        _pack_box(b"iloc", struct.pack(">4xBxH", 0x44, len(locations)), *locations),
        _pack_box(b"iinf", struct.pack(">4xH", len(infos)), *infos),
        _pack_box(b"iref", bytes(4), *references) if references else b"",
        _pack_box(b"iprp", _pack_box(b"ipco", *property_indices), ipma),
        _pack_box(b"grpl", *groups) if groups else b"",
    )


def _pack_box(box_type: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), box_type), *parts])
