"""Print the seconds of one pass: the default backbone in fp32 at 224 px over a folder's images."""

import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
SIDE = 224
BATCH = 4
MOST = 1000


@torch.inference_mode()
def time_pass(folder: Path) -> float:
    """The network alone: loading it and decoding the images are left out.

    Of more than MOST images, that many are timed and the rest taken to cost the same.
    """
    model = timm.create_model(BACKBONE, pretrained=True, img_size=SIDE).eval()
    paths = list(folder.iterdir())
    images = [Image.open(path).convert("RGB").resize((SIDE, SIDE)) for path in paths[:MOST]]
    batches = (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255).split(BATCH)
    model(batches[0])
    start = time.perf_counter()
    for batch in batches:
        model(batch)
    return (time.perf_counter() - start) * len(paths) / len(images)


if __name__ == "__main__":
    print(time_pass(Path(sys.argv[1])))
