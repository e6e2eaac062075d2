#!/bin/sh
# Within a build: install labelmend from /source, and fetch the default backbone and $BACKBONES.
set -eu

copy=$(mktemp -d)
cd /source
cp -r README.md pyproject.toml src components pipelines "$copy"
pip install --constraint constraints.txt "$copy"
rm -r "$copy"

python3 - <<'PYTHON'
import os

from labelmend.models.backbone import Backbone
from labelmend.models.network import Network

for name in [Backbone().name, *os.environ.get("BACKBONES", "").split()]:
    Network(Backbone(name=name))
PYTHON
chmod -R a+rX "$HF_HOME"
