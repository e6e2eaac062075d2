"""Edit a labelling tool's export. What no change names keeps every field."""

import posixpath

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Labels, Source
from labelmend.data.formats.tools.base import Document, Entry
from labelmend.data.formats.tools.reader import entries
from labelmend.data.formats.writer import OUTLINED, RefusedError, Writer, position


class ToolWriter(Writer):
    tool: type[Document]

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self.entries: dict[str, tuple[Document, Entry]] = {}
        for image, document, entry in entries(self.tool, source, Labels()):
            if image not in self.entries or not self.entries[image][1].labelled():
                self.entries[image] = document, entry
        self.changed: dict[str, Document] = {}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        document, entry = self.entries.get(sample.image) or self._new(sample)
        nodes = list(entry.nodes()) if entry.labelled() else []
        for change in changes:
            moved = change.given_xyxy and change.proposed_xyxy not in (None, change.given_xyxy)
            if moved and not ((shape := entry.parse(nodes[position(change) - 1])) and shape.plain):
                raise RefusedError(OUTLINED)
        if any(change.head for change in changes):
            self._require_a_tag(entry, changes)
        entry.begin()
        for change in changes:
            if change.head:
                self._choose(entry, change)
            elif change.given_xyxy and not change.proposed_xyxy:
                entry.delete(nodes[position(change) - 1])
            elif change.proposed_xyxy:
                if change.given_xyxy:
                    entry.rename(node := nodes[position(change) - 1], change.proposed_label)
                else:
                    node = entry.add(change.proposed_label, sample)
                if change.proposed_xyxy != change.given_xyxy:
                    entry.move(node, change.proposed_xyxy, sample)
        self.changed[document.file] = document
        return document.file

    def _require_a_tag(self, entry: Entry, changes: list[Finding]) -> None:
        heads, cells = (
            {h.name: h for h in self.dataset.heads},
            entry.cells() if entry.labelled() else {},
        )
        for head in (
            heads[c.head] for c in changes if heads[c.head].tag and not heads[c.head].nothing
        ):
            own = {
                heads[c.head].tag: c.proposed_label
                for c in changes
                if heads[c.head].column == head.column
            }
            tags = {tag: tag for tag in cells.get(head.column, [])} | own
            if not any(tag == label for tag, label in tags.items()):
                raise RefusedError("it would have no tag, which means unlabelled")

    def _choose(self, entry: Entry, change: Finding) -> None:
        head = next(head for head in self.dataset.heads if head.name == change.head)
        said = [change.proposed_label]
        if head.tag:
            others = entry.cells().get(head.column, [])
            said = [tag for tag in others if tag not in (head.tag, head.nothing)]
            said += [head.tag] * (change.proposed_label == head.tag)
        entry.choose(head.column, said or [head.nothing] * bool(head.nothing))

    def _new(self, sample: Sample) -> tuple[Document, Entry]:
        near = self.neighbour(sample)
        document = self.entries[near.image][0]
        if document.per_image:
            own, images, labels = map(
                posixpath.dirname, (sample.image, near.image, near.label_file)
            )
            file = self.new_file(sample, own if labels == images else labels, document.suffix)
            document, self.written[file] = self.tool(file, None), b""
        name = posixpath.relpath(f"/{sample.image}", f"/{posixpath.dirname(document.file)}")
        if not name.isprintable():
            raise RefusedError(f"{document.file} could not name this image")
        return document, document.append(name, sample)

    def files(self) -> dict[str, bytes]:
        return {file: document.content() for file, document in self.changed.items()}
