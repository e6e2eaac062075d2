"""Make, describe and change small datasets of class labels."""

from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import jpeg, read


def labels_of(dataset):
    return {s.image: [dataset.classes[label] for label in s.labels] for s in dataset.samples}


def folders(root, *names, **options):
    return read(root, {name: jpeg(seed) for seed, name in enumerate(names)}, **options)


def changed(root, dataset, *changes):
    made = [Finding(image=i, kind="wrong_class", head=h, proposed_label=p) for i, h, p in changes]
    return rewrite(Source(open_store(str(root))), dataset, Settings(data="", out=""), made)
