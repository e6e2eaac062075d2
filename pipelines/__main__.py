"""Compile every pipeline into the folder given."""

import sys
from pathlib import Path

from kfp.compiler import Compiler

from labelmend.pipelines.audit import audit

Compiler().compile(audit, str(Path(sys.argv[1]) / "audit.yaml"))
