"""Run a compiled pipeline with KFP's local runner, in this environment.

Usage: run_pipeline.py '{"data": "s3://bucket/prefix", "endpoint": "http://127.0.0.1:9000"}' [audit]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from kfp import components, local

COMPILED = Path(__file__).parents[1] / "pipelines/compiled"

if __name__ == "__main__":
    # Tasks run at once here on the same cores, where threads that spin would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with tempfile.TemporaryDirectory() as root:
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=root)
        parameters, name, *_ = *sys.argv[1:], "audit"
        components.load_component_from_file(f"{COMPILED}/{name}.yaml")(**json.loads(parameters))
