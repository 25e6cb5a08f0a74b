"""XMP: removing properties that an edit makes stale, and declaring corrected and generated pixels."""

import re
from collections.abc import Iterator
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_TIFF = "http://ns.adobe.com/tiff/1.0/"
_EXIF = "http://ns.adobe.com/exif/1.0/"
_IPTC = "http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
_NOTE = "http://ns.adobe.com/xmp/note/"
_AUX = _EXIF + "aux/"
_UNBENT_FLAG = "DistortionCorrectionAlreadyApplied"  # Adobe's, in _AUX.
_DJI_UNBENT_FLAGS = tuple(f"http://www.{domain}.com/drone-dji/1.0/DewarpFlag" for domain in ("dji", "uav"))
_CAMERA_RAW = "http://ns.adobe.com/camera-raw-settings/1.0/"
_SOURCE_TYPES = "http://cv.iptc.org/newscodes/digitalsourcetype/"
_PARTLY_GENERATED = _SOURCE_TYPES + "compositeWithTrainedAlgorithmicMedia"
_FULLY_GENERATED = "trainedAlgorithmicMedia"  # Writers vary the URI's scheme, or give the term alone.

_EMPTY_PACKET = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"/></x:xmpmeta>'.encode()
_PACKET_TEMPLATE = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'
_GAIN_MAP_NAMESPACES = ("http://ns.adobe.com/hdr-gain-map/", "http://ns.apple.com/HDRGainMap/")
_PADDING = b"\0 \t\r\n"
_ULTRA_HDR_TEMPLATE = """<rdf:RDF xmlns:rdf="{rdf}"><rdf:Description rdf:about="" xmlns:rdf="{rdf}" hdrgm:Version="1.0"
 xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" xmlns:Container="http://ns.google.com/photos/1.0/container/"
 xmlns:Item="http://ns.google.com/photos/1.0/container/item/"><Container:Directory><rdf:Seq>
<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>
<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg"
 Item:Length="{byte_count}"/></rdf:li></rdf:Seq></Container:Directory></rdf:Description></rdf:RDF>"""

# Both patterns match a property's namespace, without "http://", followed by its name.
# Properties that refer to images and clips embedded in the source file.
_ATTACHMENT_PATTERN = re.compile(
    r"""ns\.adobe\.com/(hdr-gain-map/ | xmp/note/ | xap/1\.0/(Thumbnails | PageInfo | mm/Pantry))
      | ns\.apple\.com/(HDRGainMap | HDRToneMap | pixeldatainfo | depthData | depthBlurEffect | portrait)
      | ns\.google\.com/photos/(dd/ | 1\.0/(container | depthmap | image | focus | audio))
      | ns\.google\.com/photos/1\.0/camera/(MotionPhoto | MicroVideo | Portrait | SpecialTypeID | hdrp | HdrPlus)
    """,
    re.VERBOSE,
)
# Properties with positions in the source image, or corrections for its lens.
_GEOMETRY_PATTERN = re.compile(
    r"""ns\.adobe\.com/camera-raw-(settings | saved-settings)/1\.0/
            (Crop | HasCrop | Lens(?!Blur) | AutoLateralCA | Perspective | Upright | Retouch | RedEye | \w+Corrections)
      | ns\.adobe\.com/exif/1\.0/(Subject(Area | Location) | FocalPlane | FocalLengthIn35 | aux/LensDistortInfo)
      | ns\.adobe\.com/photoshop/1\.0/(CameraProfiles | camera-profile)
      | iptc\.org/std/Iptc4xmpExt/2008-02-29/ImageRegion
      | www\.metadataworkinggroup\.com/schemas/regions | ns\.microsoft\.com/photo/1\.2/ | ns\.acdsee\.com/regions
      | ns\.google\.com/photos/1\.0/panorama
      | www\.(dji | uav)\.com/drone-dji/1\.0/(DewarpData | Calibrated)
      | pix4d\.com/camera/1\.0/?(ModelType | PrincipalPoint | Perspective | Fisheye | Vignetting)
      | darktable\.sf\.net/(history | masks_history)
    """,
    re.VERBOSE,
)

Property = minidom.Attr | minidom.Element


def read_orientation(xmp: bytes | None) -> int | None:
    value = _find_value(_parse_packet(xmp), _TIFF + "Orientation")
    return int(value) if value in tuple("12345678") else None


def is_unbent(xmp: bytes | None) -> bool:
    values = read_values(xmp)
    # Camera Raw also stores settings in a JPEG whose pixels it has not changed, with AlreadyApplied set to False.
    has_applied_profile = (
        is_true(values.get(_CAMERA_RAW + "LensProfileEnable"))
        and is_true(values.get(_CAMERA_RAW + "AlreadyApplied", "True"))
        and values.get(_CAMERA_RAW + "LensProfileDistortionScale") != "0"
    )
    return has_applied_profile or any(is_true(values.get(flag)) for flag in (_AUX + _UNBENT_FLAG, *_DJI_UNBENT_FLAGS))


def is_true(value: str | None) -> bool:
    return value in ("True", "true", "1")


def read_values(xmp: bytes | None) -> dict[str, str]:
    """Return the text of each top-level property, keyed by its namespace followed by its name."""
    return (
        {_get_expanded_name(node): _read_text(node) for _, node in _iterate_properties(_parse_packet(xmp))}
        if xmp
        else {}
    )


def list_names(xmp: bytes | None) -> list[tuple[str, str]] | None:
    """Return the namespace and name of each top-level property, or None if `xmp` is malformed."""
    if not (xmp or b"").strip(_PADDING):
        return []
    if (document := _try_parse_packet(xmp)) is None:
        return None
    nodes = (node for _, node in _iterate_properties(document) if node.namespaceURI not in (_RDF, None))
    return [(node.namespaceURI or "", node.localName or "") for node in nodes]


def select_gain_map_properties(xmp: bytes | None) -> bytes | None:
    """Return a packet with only the gain map properties of `xmp`, or None if there are none."""
    document = _parse_packet(xmp)
    for description, node in list(_iterate_properties(document)):
        if not _get_expanded_name(node).startswith(_GAIN_MAP_NAMESPACES):
            _remove_property(description, node)
    if not list(_iterate_properties(document)):
        return None
    for description in _list_descriptions(document):  # `merge_packets` copies a description without its ancestors.
        for ancestor in (_get_rdf_root(document), *_list_child_elements(document)):
            for name, value in ancestor.attributes.items():
                if name.startswith("xmlns:") and not description.hasAttribute(name):
                    description.setAttributeNS(XMLNS_NAMESPACE, name, value)
    _drop_unused_prefixes(document)
    return _serialise_packet(document)


def remove_properties(xmp: bytes | None, pattern: re.Pattern[str]) -> bytes | None:
    """Return `xmp` without the top-level properties whose namespace, followed by their name, matches `pattern`."""
    if not xmp:
        return None
    document = _parse_packet(xmp)
    for description, node in list(_iterate_properties(document)):
        if pattern.match(_get_expanded_name(node)):
            _remove_property(description, node)
    return _serialise_packet(document)


def declare_gain_map(xmp: bytes | None, byte_count: int) -> bytes:
    """Return `xmp` with the Ultra HDR properties that declare an appended gain map of `byte_count` bytes."""
    return merge_packets(xmp, _ULTRA_HDR_TEMPLATE.format(rdf=_RDF, byte_count=byte_count).encode())


def update_packet(
    xmp: bytes | None, width: int, height: int, *, geometry_changed: bool, generated: bool, unbent: bool = False
) -> bytes | None:
    """Return `xmp` for an upright `width` x `height` image, or None if there is no packet and nothing to declare.

    `geometry_changed` removes the properties that depend on geometry. `generated` declares synthesised pixels, and
    `unbent` corrected lens distortion.
    """
    if not (xmp or generated or unbent):
        return None
    document = _parse_packet(xmp)
    updates = {_TIFF + "Orientation": 1, _TIFF + "ImageWidth": width, _TIFF + "ImageLength": height}
    updates |= {_EXIF + "PixelXDimension": width, _EXIF + "PixelYDimension": height}
    declarations = []
    source_type = _find_value(document, _IPTC + "DigitalSourceType") or ""
    if generated and re.split("[/:]", source_type)[-1] != _FULLY_GENERATED:
        declarations.append((_IPTC, "Iptc4xmpExt", "DigitalSourceType", _PARTLY_GENERATED))
    if unbent:  # The lens name is kept, so an editor could otherwise apply its lens profile a second time.
        declarations.append((_AUX, "aux", _UNBENT_FLAG, "True"))
        updates |= dict.fromkeys(_DJI_UNBENT_FLAGS, 1)
    declared = [namespace + name for namespace, _, name, _ in declarations]
    for description, node in list(_iterate_properties(document)):
        name = _get_expanded_name(node)
        schemeless_name = name.partition("://")[2]
        is_stale = _ATTACHMENT_PATTERN.match(schemeless_name) or (
            geometry_changed and _GEOMETRY_PATTERN.match(schemeless_name)
        )
        if is_stale or name in updates or name in declared:
            _remove_property(description, node)
        if name in updates:
            _add_property(
                document, node.namespaceURI or "", f"{node.prefix or 'p'}:{node.localName}", str(updates[name])
            )
    _drop_unused_prefixes(document)
    for namespace, prefix, name, value in declarations:
        _add_property(document, namespace, f"{prefix}:{name}", value)
    return _serialise_packet(document)


def merge_packets(standard: bytes | None, extension: bytes) -> bytes:
    """Merge two packets, such as the standard and extended XMP of a JPEG whose XMP exceeds one segment."""
    document = _parse_packet(standard)
    for description in _list_descriptions(_parse_packet(extension)):
        _get_rdf_root(document).appendChild(document.importNode(description, True))
    return _serialise_packet(document)


def add_properties(xmp: bytes | None, namespace: str, prefix: str, values: dict[str, str]) -> bytes:
    """Return `xmp` with a property in `namespace`, written with `prefix`, for each name and text in `values`."""
    document = _parse_packet(xmp)
    (first_name, first_value), *others = values.items()
    _add_property(document, namespace, f"{prefix}:{first_name}", first_value)
    for name, value in others:
        _list_descriptions(document)[-1].setAttributeNS(namespace, f"{prefix}:{name}", value)
    return _serialise_packet(document)


def build_extension_pointer(xmp: bytes, digest: str) -> bytes:
    """Return a JPEG's standard packet, which refers to the extended packet `xmp` by its MD5 `digest`.

    It repeats DigitalSourceType, for readers that ignore extended XMP.
    """
    document = _parse_packet(None)
    _add_property(document, _NOTE, "xmpNote:HasExtendedXMP", digest)
    if source_type := _find_value(_parse_packet(xmp), _IPTC + "DigitalSourceType"):
        _add_property(document, _IPTC, "Iptc4xmpExt:DigitalSourceType", source_type)
    return _serialise_packet(document)


def _parse_packet(xmp: bytes | None) -> minidom.Document:
    """Parse `xmp`. An invalid packet gives an empty document, because its stale properties cannot be removed."""
    return _try_parse_packet(xmp) or minidom.parseString(_EMPTY_PACKET)


def _try_parse_packet(xmp: bytes | None) -> minidom.Document | None:
    packet = (xmp or b"").strip(_PADDING)
    if b"<!DOCTYPE" in packet:  # XMP has no document type, and so no entities to expand.
        return None
    try:
        document = minidom.parseString(packet)
        _get_rdf_root(document).toxml()  # Raises here, rather than on writing, if the nesting is too deep.
    except ExpatError, LookupError, RecursionError, ValueError:
        return None
    return document


def _serialise_packet(document: minidom.Document) -> bytes:
    return _PACKET_TEMPLATE.format("".join(child.toxml() for child in _list_child_elements(document))).encode()


def _get_rdf_root(document: minidom.Document) -> minidom.Element:
    return document.getElementsByTagNameNS(_RDF, "RDF")[0]


def _list_child_elements(parent: minidom.Document | minidom.Element) -> list[minidom.Element]:
    return [child for child in parent.childNodes if isinstance(child, minidom.Element)]


def _list_descriptions(document: minidom.Document) -> list[minidom.Element]:
    return _list_child_elements(_get_rdf_root(document))


def _iterate_properties(document: minidom.Document) -> Iterator[tuple[minidom.Element, Property]]:
    """Yield each (description, property). In RDF a property is an attribute or an element of any description."""
    for description in _list_descriptions(document):
        for node in (*description.attributes.values(), *_list_child_elements(description)):
            if isinstance(node, Property) and node.namespaceURI != XMLNS_NAMESPACE:
                yield description, node


def _get_expanded_name(node: Property) -> str:
    return f"{node.namespaceURI}{node.localName}"


def _find_value(document: minidom.Document, name: str) -> str | None:
    for _, node in _iterate_properties(document):
        if _get_expanded_name(node) == name:
            return _read_text(node)
    return None


def _read_text(node: Property) -> str:
    resource = node.getAttributeNS(_RDF, "resource") if isinstance(node, minidom.Element) else ""
    return resource or "".join(child.nodeValue or "" for child in node.childNodes).strip()


def _remove_property(description: minidom.Element, node: Property) -> None:
    if isinstance(node, minidom.Element):
        description.removeChild(node)
        return
    description.removeAttributeNode(node)


def _drop_unused_prefixes(document: minidom.Document) -> None:
    """Remove unused namespace declarations. Some viewers infer a gain map or motion photo from the namespace alone."""
    elements = document.getElementsByTagName("*")
    used = {node.prefix for element in elements for node in (element, *element.attributes.values())}
    for element in elements:
        for attribute in list(element.attributes.values()):
            if attribute.prefix == "xmlns" and attribute.localName not in used:
                element.removeAttributeNode(attribute)


def _add_property(document: minidom.Document, namespace: str, qualified_name: str, value: str) -> None:
    """Add the property in a new description, where its prefix cannot conflict with an existing one."""
    descriptions = _list_descriptions(document)
    description = document.createElementNS(_RDF, "rdf:Description")
    description.setAttributeNS(XMLNS_NAMESPACE, "xmlns:rdf", _RDF)
    description.setAttributeNS(XMLNS_NAMESPACE, f"xmlns:{qualified_name.partition(':')[0]}", namespace)
    description.setAttributeNS(_RDF, "rdf:about", descriptions[0].getAttributeNS(_RDF, "about") if descriptions else "")
    description.setAttributeNS(namespace, qualified_name, value)
    _get_rdf_root(document).appendChild(description)
