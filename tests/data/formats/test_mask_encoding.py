"""Every mask that is written decodes to the classes that were meant."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from labelmend.core.dataset import UNLABELLED, Finding, MaskEncoding
from labelmend.core.settings import Settings
from labelmend.data import large_images, mask_files
from labelmend.data.formats.masks.encoding import encode_like
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import RefusedError
from labelmend.data.images import decode
from labelmend.data.mask_edits import with_edits
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import encoded, jpeg, read

VALUES = np.array([0, 3, 7, *[255] * 253], np.uint8)
"""What a file holds for each class. The gaps between the values tempt an encoder to renumber."""
NUMBERED = MaskEncoding(classes={0: 0, 3: 1, 7: 2})
COLOURS = np.array([(0, 0, 0), (200, 10, 30), (10, 90, 250), *[(224, 224, 192)] * 253], np.uint8)
COLOURED = MaskEncoding(
    classes={mask_files.colour(*COLOURS[label].tolist()): label for label in range(3)},
    coloured=True,
)
PALETTE = np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes()
EXACT = {"GIF": {"optimize": False}, "WEBP": {"lossless": True}}


def random_classes(seed, choices=(0, 1, 2, UNLABELLED), shape=(20, 40)):
    return np.random.default_rng(seed).choice(choices, shape).astype(np.uint8)


def mask_file(indices, file_format, mode):
    if mode == "colours":
        image = Image.fromarray(COLOURS[indices])
    elif mode == "P":
        (image := Image.fromarray(VALUES[indices])).putpalette(PALETTE)
    else:
        image = Image.fromarray(VALUES[indices]).convert(mode)
    return encoded(image, file_format, **EXACT.get(file_format, {}))


def stored_values(content, mode):
    """Return a file's pixels as Pillow alone reads them."""
    image = decode(content)
    pixels = np.asarray(image.convert("RGB") if mode == "colours" else image)
    return pixels[..., 0] if pixels.ndim == 3 and mode != "colours" else pixels


@pytest.mark.parametrize(
    ("file_format", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "P", "I;16", "LA", "RGB", "RGBA", "colours")),
        *(("TIFF", mode) for mode in ("L", "P", "I;16", "I", "F", "colours")),
        *(("BMP", mode) for mode in ("L", "P", "colours")),
        *(("GIF", mode) for mode in ("L", "P")),
        *(("WEBP", mode) for mode in ("RGB", "colours")),
    ],
)
def test_edited_and_new_files_hold_the_exact_values(file_format, mode, monkeypatch):
    monkeypatch.setattr(large_images, "BAND_PIXELS", 130)
    mask_encoding, table = (COLOURED, COLOURS) if mode == "colours" else (NUMBERED, VALUES)
    before = random_classes(0)
    example = mask_file(before, file_format, mode)
    changed = np.where(random_classes(1) == 0, random_classes(2, (0, 1, 2)), before)
    of_another_size = random_classes(3, (0, 2), (31, 17))
    for wanted, previous in ((changed, before), (of_another_size, None)):
        content = encode_like(example, mask_encoding, wanted, previous)
        assert np.array_equal(stored_values(content, mode), table[wanted])
        assert (decode(content).format, decode(content).mode) == (file_format, decode(example).mode)
        if mode == "P":
            assert bytes(decode(content).getpalette()) == PALETTE


@pytest.mark.parametrize("file_format", ["PNG", "GIF", "BMP"])
def test_a_class_beyond_a_short_palette_keeps_its_index(file_format):
    before, wanted = random_classes(0, (0, 1)), random_classes(1, (0, 1, 2))
    (image := Image.fromarray(VALUES[before])).putpalette(PALETTE[:12])
    example = encoded(image, file_format, **EXACT.get(file_format, {}))
    content = encode_like(example, NUMBERED, wanted, before)
    assert np.array_equal(stored_values(content, "P"), VALUES[wanted])


def test_a_mask_with_an_exif_rotation_is_written_upright():
    upright, wanted = random_classes(0), random_classes(1, (0, 1, 2))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    example = encoded(Image.fromarray(np.rot90(VALUES[upright])), "PNG", exif=exif)
    content = encode_like(example, NUMBERED, wanted, upright)
    assert np.array_equal(stored_values(content, "L"), VALUES[wanted])


def test_a_file_that_would_lose_something_is_refused():
    before, wanted = random_classes(0), random_classes(1, (0, 1, 2))
    page = Image.fromarray(VALUES[before])
    with pytest.raises(RefusedError, match="several pages"):
        encode_like(
            encoded(page, "TIFF", save_all=True, append_images=[page]), NUMBERED, wanted, before
        )
    with pytest.raises(RefusedError, match="save it as PNG"):
        encode_like(encoded(Image.fromarray(COLOURS[before]), "AVIF"), COLOURED, wanted, None)


def test_two_neighbouring_regions_can_swap_their_classes(tmp_path):
    given = random_classes(0, (0, 1))
    dataset = read(tmp_path, {"a.jpg": jpeg(), "masks/a.png": mask_files.png(given)})
    everywhere = mask_files.to_base64(np.ones((4, 4), bool))
    fixes = [
        Finding(
            image="a.jpg",
            kind="wrong_class",
            given_label=old,
            proposed_label=new,
            region=everywhere,
        )
        for old, new in ("01", "10")
    ]
    sample = with_edits(dataset.samples[0], dataset.classes, fixes, [])
    assert (
        mask_files.load(open_store(str(tmp_path)), dataset.mask_encoding, sample) == 1 - given
    ).all()


def test_no_mask_is_written_under_a_name_that_two_images_share(tmp_path):
    mask = random_classes(0, (0, 1))
    images = {f"images/{name}": jpeg(seed) for seed, name in enumerate(["a.jpg", "b.jpg", "b.png"])}
    dataset = read(data := tmp_path / "data", images | {"masks/a.png": mask_files.png(mask)})
    settings = Settings(data=str(data), out="out", cache=str(tmp_path / "cache"))
    layers = [mask_files.write_layer(open_store(settings.cache), mask)]
    change = Finding(image="images/b.jpg", kind="pseudo_label", layers=layers)
    rewritten = rewrite(Source(open_store(str(data))), dataset, settings, [change])
    assert not rewritten.files and "another image" in rewritten.refused[0].detail
