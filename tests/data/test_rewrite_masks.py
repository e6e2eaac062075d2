"""Mended mask files differ from the input only as changes.csv says."""

import numpy as np
import pytest
from PIL import Image

from box_formats import HEIGHT, WIDTH
from labelmend.core.dataset import Finding
from labelmend.data import mask_files
from labelmend.storage.stores import open_store
from round_trips import IMAGES, LABELLED, PHOTOS, SEEDS, files_in, mend, number_of
from support import encoded, read


@pytest.mark.parametrize(("extension", "mode"), [("png", "L"), ("png", "P"), ("tiff", "L")])
def test_masks_change_only_as_listed_and_read_back(tmp_path, extension, mode):
    for seed in SEEDS:
        rng, root = np.random.default_rng(seed), tmp_path / str(seed)
        files = {f"images/{n}.jpg": photo for n, photo in enumerate(PHOTOS)}
        bands = (rng.permutation([0, 3, 7, 255]) for _ in range(LABELLED))
        masks = dict(enumerate(np.tile(b.repeat(WIDTH // 4), (HEIGHT, 1)) for b in bands))
        for n, mask in masks.items():
            image = Image.fromarray(mask.astype(np.uint8)).convert(mode)
            files[f"masks/{n}.{extension}"] = encoded(image, extension)
        dataset, before = read(root, files), files_in(root)
        predicted = rng.integers(0, 3, (IMAGES, HEIGHT, WIDTH), np.uint8)
        cache = open_store(f"{root}-cache")
        changes = [
            Finding(
                image=f"images/{n}.jpg",
                kind="completed",
                layers=[mask_files.write_layer(cache, predicted[n])],
            )
            for n in rng.choice(IMAGES, 3, replace=False)
        ]
        rows, refused = mend(root, dataset, changes)
        assert (len(rows), refused) == (3, [])

        after = files_in(root)
        changed = {name for name, content in after.items() if content != before.get(name)}
        assert changed == {row["file"] for row in rows}
        for row in rows:
            n = number_of(row["image"])
            given, guess = masks.get(n, 255), np.array([0, 3, 7])[predicted[n]]
            with Image.open(root / row["file"]) as written:
                assert written.mode == mode
                assert (np.asarray(written) == np.where(given == 255, guess, given)).all()
        assert read(root).lint == []
