"""Find the images that are not among the samples because of their type or their name."""

from collections import defaultdict
from contextlib import suppress

from labelmend.data.formats.source import Source, suffix
from labelmend.data.image_types import UNREAD_TYPES, type_by_signature, why_not_read
from labelmend.data.images import EXTENSIONS

TEXT_EXTENSIONS = {".csv", ".json", ".jsonl", ".md", ".tsv", ".txt", ".xml", ".yaml", ".yml"}
FILES_EXAMINED = 4
"""Files of an unknown extension are all examined only if one of about this many is an image."""


def unread_images(source: Source) -> dict[str, str]:
    """Return each image that lacks the extension of a readable type, with the remedy.

    An original that has a converted copy of the same name is left out, since nothing is missing.
    """
    by_extension = defaultdict(list)
    for file in source.sizes:
        by_extension[suffix(file.removesuffix(".gz"))].append(file)
    causes: dict[str, str] = {}
    for extension in sorted(by_extension.keys() - EXTENSIONS - TEXT_EXTENSIONS):
        files = by_extension[extension]
        if extension in UNREAD_TYPES:
            originals = (f for f in files if not source.find_images(f, f, any_extension=True))
            causes |= dict.fromkeys(originals, why_not_read(UNREAD_TYPES[extension]))
        elif any(_by_content(source, f) for f in files[:: 1 + len(files) // FILES_EXAMINED]):
            causes |= {file: cause for file in files if (cause := _by_content(source, file))}
    return causes


def _by_content(source: Source, file: str) -> str:
    with suppress(OSError):
        if type_name := type_by_signature(next(source.store.read_chunks(file), b"")):
            if type_name in UNREAD_TYPES.values():
                return why_not_read(type_name)
            return f"it is a {type_name} image; give its name the extension of one"
    return ""
