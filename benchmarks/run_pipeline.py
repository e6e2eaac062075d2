"""Run a compiled pipeline with KFP's local runner.

Usage: run_pipeline.py PARAMETERS [PIPELINE [ARTIFACTS [COMMAND...]]]

PARAMETERS is a JSON object. Artifacts are kept if ARTIFACTS names a folder. Tasks run in this
environment, or through COMMAND, such as one that enters a container.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from kfp import components, local
from kfp.local.status import Status
from kfp.local.subprocess_task_handler import SubprocessTaskHandler, run_local_subprocess

COMPILED = Path(__file__).parents[1] / "pipelines/compiled"


def main(parameters: str, name: str = "audit", artifacts: str = "", *command: str) -> None:
    # Tasks run at once here on the same cores, where threads that spin would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    def through_command(task: SubprocessTaskHandler) -> Status:
        failed = run_local_subprocess([*command, *task.full_command])
        return Status.FAILURE if failed else Status.SUCCESS

    if command:
        SubprocessTaskHandler.run = through_command
    with tempfile.TemporaryDirectory() as temporary:
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=artifacts or temporary)
        components.load_component_from_file(f"{COMPILED}/{name}.yaml")(**json.loads(parameters))


if __name__ == "__main__":
    main(*sys.argv[1:])
