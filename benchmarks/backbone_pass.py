"""Print the seconds of one pass: the default backbone in fp32 at 224 px over a folder's images."""

import sys
import time
from pathlib import Path

from PIL import Image

from labelmend.features import backbone
from labelmend.features.views import WHOLE

GRID = 224 // backbone.PATCH


def time_pass(folder: Path) -> float:
    crops = [
        backbone.crop(Image.open(path).convert("RGB"), WHOLE, GRID) for path in folder.iterdir()
    ]
    size = backbone.batch_size(GRID)
    backbone.embed(crops[:size])
    start = time.perf_counter()
    for first in range(0, len(crops), size):
        backbone.embed(crops[first : first + size])
    return time.perf_counter() - start


if __name__ == "__main__":
    print(time_pass(Path(sys.argv[1])))
