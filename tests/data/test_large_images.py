"""Many threads that decode large images take no more memory than a few images need."""

import subprocess
import sys

import pytest
from PIL import Image

from support import encoded

SIZE = (8000, 6000)
DECODE_ON_THREADS = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from labelmend.data.images import decoded

def decode_and_keep_a_result(content):
    with decoded(content) as image:
        result = image.resize((420, 420), 0)
        image.close()
    return result

with ThreadPoolExecutor(12) as pool:
    results = list(pool.map(decode_and_keep_a_result, [sys.stdin.buffer.read()] * 12))
print(re.search(r"VmHWM:\\s*(\\d+) kB", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_threads_do_not_hold_on_to_the_images_that_they_decoded():
    content, command = encoded(Image.new("RGB", SIZE)), [sys.executable, "-c", DECODE_ON_THREADS]
    peak_kb = int(subprocess.run(command, input=content, capture_output=True, check=True).stdout)
    image_kb = SIZE[0] * SIZE[1] * 4 / 1024
    assert peak_kb < 4 * image_kb
