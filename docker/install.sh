#!/bin/sh
# Within a build: install labelmend from /source, and fetch the default backbone, $BACKBONES
# and the models that give second opinions.
set -eu

copy=$(mktemp -d)
cd /source
cp -r README.md pyproject.toml src components pipelines "$copy"
pip install --constraint constraints.txt "$copy"
rm -r "$copy"

python3 - <<'PYTHON'
import os

from labelmend.core.opinions import PRETRAINED
from labelmend.models.backbone import Backbone
from labelmend.models.network import Network
from labelmend.models.opinions import download

for name in [Backbone().name, *os.environ.get("BACKBONES", "").split()]:
    Network(Backbone(name=name))
for model in PRETRAINED.values():
    download(model)
PYTHON
chmod -R a+rX "$HF_HOME"
