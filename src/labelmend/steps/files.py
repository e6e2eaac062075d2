"""Read and write the files that pass between steps, and publish the results of the last."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from labelmend.core.errors import LabelmendError
from labelmend.data.containers import Stores
from labelmend.report.base_summary import BaseSummary, StepCost
from labelmend.steps.run import Manifest, Run
from labelmend.storage import output
from labelmend.storage.base import Store
from labelmend.storage.keys import code_digest
from labelmend.storage.stores import open_store


class _Header(BaseModel):
    code: str
    costs: dict[str, StepCost]
    shard_numerics: dict[int, str]


@dataclass
class Step:
    """One step of a run. It reads the files of earlier steps, and writes files for later ones.

    Each file begins with a line of JSON about all the steps that led to it: what they cost, which
    build of labelmend ran them, and on which hardware the images were embedded.
    """

    name: str
    costs: dict[str, StepCost] = field(default_factory=dict)
    shard_numerics: dict[int, str] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    stores: Stores = field(default_factory=Stores)
    run: Run | None = None

    def read(self, path: Path) -> bytes:
        """Return the content of an earlier step's file, and take over the facts in its header.

        Raises:
            LabelmendError: The file is missing, or another build of labelmend wrote it.
        """
        if not path.is_file():  # KFP only warns of an output that was never stored.
            raise LabelmendError(f"{self.name} was not handed {path} by the task before it")
        line, _, content = path.read_bytes().partition(b"\n")
        header = _Header.model_validate_json(line)
        if header.code != code_digest():
            raise LabelmendError(
                "the tasks of this run have different builds of labelmend;"
                " name the image by its digest, or by a tag that is never pushed again"
            )
        self.costs |= header.costs
        self.shard_numerics |= header.shard_numerics
        return content

    def gather(self, paths: Iterable[Path], expected: int) -> list[bytes]:
        """Read one file from each fold or shard."""
        parts = [self.read(path) for path in dict.fromkeys(paths)]
        if len(parts) != expected:
            raise LabelmendError(f"{self.name} was handed {len(parts)} of {expected} parts")
        return parts

    def parse[Content: BaseModel](self, path: Path, model: type[Content]) -> Content:
        """Read an earlier step's file as a pydantic model."""
        return model.model_validate_json(self.read(path))

    def open_run(self, manifest: Path) -> Run:
        """Return the run that the manifest describes. Its work counts towards this step's cost."""
        self.run = Run(_parse_manifest(self.read(manifest)), self.stores, self.shard_numerics)
        return self.run

    def write(self, path: Path, content: bytes | BaseModel) -> None:
        """Write a file for later steps."""
        body = content if isinstance(content, bytes) else content.model_dump_json().encode()
        header = _Header(
            code=code_digest(), costs=self._costs_so_far(), shard_numerics=self.shard_numerics
        )
        _write_file(path, header.model_dump_json().encode() + b"\n" + body)

    def publish(
        self,
        out: Store,
        files: dict[str, bytes],
        summary: BaseSummary,
        page: Path | None = None,
        write_dataset: Callable[[], None] | None = None,
    ) -> None:
        """Write a run's results, and its summary with the costs of all steps up to this one.

        Args:
            out: The results folder.
            files: The content of each result, by its path within that folder.
            summary: It is written last, and gets its costs set just before.
            page: Where to put a copy of `report.html`, for Kubeflow to show.
            write_dataset: Writes `dataset/`.
        """

        def make_summary() -> bytes:
            summary.set_costs(self._costs_so_far())
            return summary.model_dump_json(indent=2).encode()

        output.publish(out, files, make_summary, write_dataset)
        if page:
            _write_file(page, files["report.html"])

    def _costs_so_far(self) -> dict[str, StepCost]:
        seconds = time.perf_counter() - self.started
        cost = StepCost(seconds=seconds, bytes_read=self.stores.bytes_read)
        if self.run:
            cost.embedded, cost.trained = self.run.embedded, self.run.trained
        return self.costs | {self.name: cost}


@lru_cache(maxsize=1)
def _parse_manifest(manifest: bytes) -> Manifest:
    """Parse the manifest once for all the steps of a process. None of them changes it."""
    return Manifest.model_validate_json(manifest)


def _write_file(path: Path, content: bytes) -> None:
    open_store(str(path.parent)).write(path.name, content)
