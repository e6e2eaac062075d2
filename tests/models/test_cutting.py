"""Views that are cut as tensors agree with Pillow's, on whichever device the tests run."""

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

from labelmend.data.images import ImageLoader
from labelmend.models import cutting
from labelmend.models.device import device, to_device
from labelmend.models.views import PATCH, WHOLE, Views, crop, pad_to_square
from labelmend.storage.stores import open_store
from support import encoded, picture, sample, write


def tensor_of(image):
    return to_device(torch.from_numpy(np.array(image))).permute(2, 0, 1)


def mean_difference(tensor, array):
    return np.abs(tensor.cpu().numpy().astype(int) - array).mean()


def with_orientation(image, orientation, format="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encoded(image, format, exif=exif)


@pytest.mark.parametrize("size", [(32, 32), (640, 480), (1, 1), (30_000, 40)])
def test_a_whole_image_is_resized_as_pillow_does(size):
    image = picture(1, size)
    cut = cutting.cut_window(tensor_of(image), WHOLE, 8 * PATCH)
    assert mean_difference(cut, crop(image, WHOLE, 8)) < 0.6


def test_any_window_lies_within_a_pixel_of_its_place():
    """In an image whose colours are its coordinates, a view's colours tell where it lies."""
    rng, side = np.random.default_rng(0), 56
    ramp = torch.arange(256.0).expand(256, 256) + 0.5
    image = to_device(torch.stack([ramp, ramp.T, ramp]))
    for _ in range(100):
        extent = np.exp(rng.uniform(np.log(0.05), 0, 2))
        low = rng.uniform(0, 1 - extent)
        cut = cutting.cut_window(image, (*low, *(low + extent)), side).cpu()
        assert cut.shape == (side, side, 3)
        for position in (8, side - 9):
            seen = (cut[position, position, :2].numpy() / 256 - low) / extent * side
            assert seen == pytest.approx([position + 0.5] * 2, abs=1.1)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_each_orientation_is_turned_as_pillow_does(orientation):
    image = picture()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    upright = cutting.UPRIGHT[orientation](tensor_of(image))
    assert torch.equal(upright, tensor_of(ImageOps.exif_transpose(image)))


def kinds_of_file():
    image = picture(2, (90, 60))
    return {
        "plain.jpg": encoded(image),
        "copy.jpg": encoded(image),
        "progressive.JPEG": encoded(image, progressive=True),
        "grey.jpg": encoded(image.convert("L")),
        "cmyk.jpg": encoded(image.convert("CMYK")),
        "png.jpg": encoded(image, "PNG"),
        "turned.png": with_orientation(image, 6, "PNG"),
        **{f"turned-{n}.jpg": with_orientation(image, n) for n in range(9)},
    }


def test_every_kind_of_file_gives_the_views_of_the_decoder_that_all_else_uses(tmp_path):
    files = kinds_of_file()
    loader = ImageLoader(open_store(str(write(tmp_path, files))), 255)
    samples = [sample(name, content=content) for name, content in files.items()]
    wanted = [[Views(one, 4), Views(one, 4, pooled=True)] for one in samples]
    crops = cutting.cut_views(wanted, loader)
    for one in samples:
        for image in (loader.load(one), pad_to_square(loader.load(one))):
            [cut] = next(crops)
            assert cut.device.type == device().type
            # nvJPEG enlarges the colour planes more coarsely than Pillow does.
            assert mean_difference(cut, crop(image, WHOLE, 4)) < 3, one.image


@pytest.mark.cuda
def test_the_card_decodes_ordinary_jpegs(tmp_path, monkeypatch):
    files = {name: file for name, file in kinds_of_file().items() if "png" not in name}
    del files["cmyk.jpg"]
    loader = ImageLoader(open_store(str(write(tmp_path, files))), 255)
    monkeypatch.delattr(ImageLoader, "load")
    samples = [sample(name, content=content) for name, content in files.items()]
    shapes = [pixels.shape for pixels in cutting.decode_images(samples, loader)]
    assert shapes == [(3, one.height, one.width) for one in samples]
