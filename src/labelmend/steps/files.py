"""The files that pass between steps."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from labelmend.report.summary import Cost, Costed
from labelmend.run import Manifest, Run
from labelmend.storage import Store, open_store

Content = TypeVar("Content", bound=BaseModel)


class _Header(BaseModel):
    costs: dict[str, Cost]


@dataclass
class Step:
    """A step's file is a line with the cost of every task that led to it, then its content."""

    name: str
    costs: dict[str, Cost] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    run: Run | None = None

    def read(self, path: Path) -> bytes:
        header, _, content = path.read_bytes().partition(b"\n")
        self.costs |= _Header.model_validate_json(header).costs
        return content

    def parse(self, path: Path, kind: type[Content]) -> Content:
        return kind.model_validate_json(self.read(path))

    def join(self, manifest: Path) -> Run:
        self.run = Run(self.parse(manifest, Manifest))
        return self.run

    def finish(self) -> dict[str, Cost]:
        own = Cost(seconds=time.perf_counter() - self.started)
        if self.run:
            own.embedded, own.trained = self.run.features.embedded, self.run.trained
        return self.costs | {self.name: own}

    def write(self, path: Path, content: bytes | BaseModel) -> None:
        body = content if isinstance(content, bytes) else content.model_dump_json().encode()
        header = _Header(costs=self.finish()).model_dump_json().encode()
        open_store(str(path.parent)).write(path.name, header + b"\n" + body)

    def publish(self, out: Store, files: dict[str, bytes], summary: Costed) -> None:
        """The summary is written last, so that it vouches for the files beside it."""
        for name, content in files.items():
            out.write(name, content)
        summary.add_costs(self.finish())
        out.write("summary.json", summary.model_dump_json(indent=2).encode())
