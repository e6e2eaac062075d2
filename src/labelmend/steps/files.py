"""The files that pass between steps, and those that the last one publishes."""

import random
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from labelmend.core.errors import LabelmendError
from labelmend.data.containers import Stores
from labelmend.report.base_summary import BaseSummary, StepCost
from labelmend.steps.run import Manifest, Run
from labelmend.storage import output
from labelmend.storage.base import Store
from labelmend.storage.keys import code_digest
from labelmend.storage.stores import open_store

Content = TypeVar("Content", bound=BaseModel)
WRITER = ".labelmend-writer"
TURNS = 8


class _Header(BaseModel):
    code: str
    costs: dict[str, StepCost]
    shard_numerics: dict[int, str]


@dataclass
class Step:
    """Reads the files of earlier steps, and writes this step's.

    Each file begins with a line that tells of all the tasks that led to it: what they cost, and on
    which hardware the images were embedded.
    """

    name: str
    costs: dict[str, StepCost] = field(default_factory=dict)
    shard_numerics: dict[int, str] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    stores: Stores = field(default_factory=Stores)
    run: Run | None = None

    def read(self, path: Path) -> bytes:
        if not path.is_file():  # KFP only warns of an output that was never stored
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

    def parse(self, path: Path, kind: type[Content]) -> Content:
        return kind.model_validate_json(self.read(path))

    def join(self, manifest: Path) -> Run:
        self.run = Run(_parsed(self.read(manifest)), self.stores, self.shard_numerics)
        return self.run

    def finish(self) -> dict[str, StepCost]:
        cost = StepCost(
            seconds=time.perf_counter() - self.started, bytes_read=self.stores.bytes_read
        )
        if self.run:
            cost.embedded, cost.trained = self.run.embedded, self.run.trained
        return self.costs | {self.name: cost}

    def write(self, path: Path, content: bytes | BaseModel) -> None:
        body = content if isinstance(content, bytes) else content.model_dump_json().encode()
        header = _Header(
            code=code_digest(), costs=self.finish(), shard_numerics=self.shard_numerics
        )
        _put(path, header.model_dump_json().encode() + b"\n" + body)

    def publish(
        self,
        out: Store,
        files: dict[str, bytes],
        summary: BaseSummary,
        page: Path | None = None,
        last: Callable[[], None] = lambda: None,
    ) -> None:
        """Write the files, call `last`, and then write the summary, which marks them complete."""

        def write() -> None:
            output.write(out, files)
            last()
            summary.set_costs(self.finish())
            output.write_summary(out, summary.model_dump_json(indent=2).encode())

        output.make_room(out, files)
        write_with_retry(out, write)
        if page:
            _put(page, files["report.html"])


@lru_cache(maxsize=1)
def _parsed(manifest: bytes) -> Manifest:
    """Parse the manifest once for all the steps of a process. None of them changes it."""
    return Manifest.model_validate_json(manifest)


def write_with_retry(out: Store, write: Callable[[], None]) -> None:
    """Call `write`, and again if another run began to write meanwhile, so that no mixture remains.

    Nothing is locked, so a run that is killed holds up no other.
    """
    token = uuid.uuid4().hex.encode()
    for turn in range(TURNS):
        out.write(WRITER, token)
        started = time.monotonic()
        write()
        with suppress(FileNotFoundError):
            if out.read(WRITER) == token:
                return out.remove(WRITER)
        time.sleep((time.monotonic() - started) * random.uniform(1, 2 + 2**turn))
    raise LabelmendError(f"other runs keep writing to {out.address}; give each its own --out")


def _put(path: Path, content: bytes) -> None:
    open_store(str(path.parent)).write(path.name, content)
