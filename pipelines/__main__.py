"""Compile every pipeline into the folder given."""

import sys
from pathlib import Path

from kfp.compiler import Compiler

from labelmend.pipelines.audit import audit
from labelmend.pipelines.mend import mend
from labelmend.pipelines.predict import predict
from labelmend.pipelines.select import select

for name, pipeline in {"audit": audit, "mend": mend, "predict": predict, "select": select}.items():
    Compiler().compile(pipeline, str(Path(sys.argv[1]) / f"{name}.yaml"))
