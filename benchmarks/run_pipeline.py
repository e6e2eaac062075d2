"""Run the compiled audit pipeline with KFP's local runner, in this environment.

Usage: run_pipeline.py '{"data": "s3://bucket/prefix", "endpoint": "http://127.0.0.1:9000"}'
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from kfp import components, local

COMPILED = Path(__file__).parents[1] / "pipelines/compiled/audit.yaml"

if __name__ == "__main__":
    # Tasks run at once here on the same cores, where threads that spin would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with tempfile.TemporaryDirectory() as root:
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=root)
        components.load_component_from_file(str(COMPILED))(**json.loads(sys.argv[1]))
