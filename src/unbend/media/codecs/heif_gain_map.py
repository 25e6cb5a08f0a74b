"""The gain map of a HEIF or AVIF file: an input of a `tmap` item (ISO 21496-1), an auxiliary image (Apple), or both."""

from dataclasses import dataclass, replace

from unbend.media.codecs.heif_items import Item, ItemFile, Property, serialize_items

_TRANSFORMS = (b"irot", b"imir")


@dataclass(frozen=True)
class Descriptor:
    """The data that declares an image item a gain map: its `auxC` property, the `tmap` item, and their metadata."""

    auxiliary_type: list[Property]
    metadata: list[Item]
    tone_map: Item | None
    tone_map_metadata: list[Item]


def find_gain_map_id(file: ItemFile) -> int | None:
    """Return the item ID of the primary image's gain map, or None."""
    if tone_map_id := _find_tone_map_id(file):
        return file.items[tone_map_id].references[b"dimg"][1]
    for item_id, item in file.items.items():
        is_gain_map = any(b"hdrgainmap" in entry.body for entry in item.select_properties(b"auxC"))
        if is_gain_map and file.primary_id in item.references.get(b"auxl", ()):
            return item_id
    return None


def extract_gain_map(file: ItemFile, item_id: int) -> tuple[bytes, Descriptor]:
    """Return a file with only the gain map `item_id`, in the primary image's orientation, and its descriptor."""
    image = file.extract_image(item_id)
    image.primary.properties = [entry for entry in image.primary.properties if entry.type not in _TRANSFORMS]
    image.primary.properties += file.primary.select_properties(*_TRANSFORMS)
    tone_map_id = _find_tone_map_id(file)
    descriptor = Descriptor(
        file.items[item_id].select_properties(b"auxC"),
        _copy_metadata(file, item_id),
        _copy_item(file.items[tone_map_id]) if tone_map_id else None,
        _copy_metadata(file, tone_map_id) if tone_map_id else [],
    )
    return serialize_items(image), descriptor


def attach_gain_map(file: ItemFile, image: ItemFile, descriptor: Descriptor) -> None:
    """Add the primary image of `image` to `file` as its gain map."""
    offset = max(file.items)
    for item_id, item in image.extract_image(image.primary_id).items.items():
        references = {
            reference_type: [offset + target for target in targets]
            for reference_type, targets in item.references.items()
        }
        file.items[offset + item_id] = replace(item, is_hidden=True, references=references)
    gain_map_id = offset + image.primary_id
    if descriptor.auxiliary_type:
        file.items[gain_map_id].properties[:0] = descriptor.auxiliary_type
        file.items[gain_map_id].references[b"auxl"] = [file.primary_id]
    _append_metadata(file, descriptor.metadata, gain_map_id)
    if descriptor.tone_map:
        geometry = file.primary.select_properties(b"ispe", b"clap")
        properties = [
            entry for entry in descriptor.tone_map.properties if entry.type not in (b"ispe", b"clap", *_TRANSFORMS)
        ]
        tone_map_id = max(file.items) + 1
        file.items[tone_map_id] = replace(
            descriptor.tone_map, properties=properties + geometry, references={b"dimg": [file.primary_id, gain_map_id]}
        )
        _append_metadata(file, descriptor.tone_map_metadata, tone_map_id)
        file.groups.append((b"altr", [tone_map_id, file.primary_id]))
        file.brands += b"tmap"


def _find_tone_map_id(file: ItemFile) -> int | None:
    for item_id, item in file.items.items():
        if item.type == b"tmap" and item.references.get(b"dimg", [])[:-1] == [file.primary_id]:
            return item_id
    return None


def _copy_metadata(file: ItemFile, item_id: int) -> list[Item]:
    """Copy the XMP items that describe only `item_id`. Those of the primary image are the photo's metadata."""
    return [
        _copy_item(item)
        for item in file.items.values()
        if item.type == b"mime" and item.references.get(b"cdsc") == [item_id]
    ]


def _copy_item(item: Item) -> Item:
    """Return a copy of `item` that holds no reference to the source file's buffer."""
    return replace(item, extents=[item.data], references={})


def _append_metadata(file: ItemFile, items: list[Item], item_id: int) -> None:
    for item in items:
        file.items[max(file.items) + 1] = replace(item, references={b"cdsc": [item_id]})
