"""Name the type of an image file that cannot be decoded, so that the user can convert it."""

import re

UNREAD_TYPES = {
    extension: name
    for name, extensions in {
        "HEIC": ".heic .heif .hif",
        "DICOM": ".dcm .dicom .ima",
        "NIfTI": ".nii",
        "JPEG XL": ".jxl",
        "OpenEXR": ".exr",
        "Radiance HDR": ".hdr",
        "FITS": ".fits",
        "Photoshop": ".psd",
        "SVG": ".svg",
        "Targa": ".tga",
        "camera raw": ".arw .cr2 .cr3 .dng .nef .orf .raf .rw2",
        "whole-slide": ".mrxs .ndpi .svs",
        "microscope": ".czi .lif .nd2",
    }.items()
    for extension in extensions.split()
}
"""The name of each type of image that has no decoder here, by its extension."""
SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "WebP": rb"RIFF....WEBP",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|mif1)",
    "DICOM": rb".{128}DICM",
    "JPEG XL": rb"\xff\x0a|....JXL ",
    "OpenEXR": rb"v/1\x01",
}


def type_by_signature(content: bytes) -> str:
    """Return the type of image that a file's first bytes announce, or "" if they announce none."""
    return next((name for name, start in SIGNATURES.items() if re.match(start, content, re.S)), "")


def why_not_read(type_name: str) -> str:
    """Return the text of the finding for an image of a type that has no decoder."""
    return f"{type_name} images are not read; convert it to PNG or JPEG"
