"""The exports of CVAT, Label Studio, LabelMe and Kili, read and written back."""

import json
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labelmend
from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.formats.registry import FORMATS
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools import rle
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import MIDDLE, ROOT, boxes_of, jpeg, lint_of, read, write

TOOLS = {
    name: FORMATS[name].writer("boxes").tool for name in ("cvat", "label-studio", "labelme", "kili")
}
EXPORTS = ROOT.parent / "shared/data/exports"
IMAGES = {"a.jpg": jpeg(), "b.jpg": jpeg(1)}
LEFT = (0, 0, 0.5, 1)


def cvat(*shapes):
    image = f'<image id="0" name="a.jpg" width="40" height="20">{"".join(shapes)}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{image}</annotations>"}


def label_studio(*results):
    common = {"from_name": "things", "to_name": "img", "original_width": 40, "original_height": 20}
    annotation = {"result": [common | result for result in results], "lead_time": 3}
    return {
        "x.json": json.dumps(
            [{"data": {"image": "/data/upload/1/0123abcd-a.jpg"}, "annotations": [annotation]}]
        )
    }


def labelme(*shapes, flags=None):
    return {"a.json": {"imagePath": "..\\old\\a.jpg", "shapes": shapes, "flags": flags}}


def kili(**jobs):
    return {"assets.json": json.dumps([{"externalId": "a", "latestLabel": {"jsonResponse": jobs}}])}


def vertices(*points):
    return [{"x": x, "y": y} for x, y in points]


def with_boxes(tool, boxes):
    if tool == "cvat":
        box = '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}" occluded="1"/>'
        return cvat(*(box.format(quoteattr(n), *np.multiply(b, (40, 20) * 2)) for n, b in boxes))
    if tool == "labelme":
        corners = ((n, np.reshape(b, (2, 2))[::-1] * (40, 20)) for n, b in boxes)
        return labelme(
            *({"label": n, "shape_type": "rectangle", "points": c.tolist()} for n, c in corners)
        )
    if tool == "kili":
        rings = ((n, vertices((x, y), (x, v), (u, v), (u, y))) for n, (x, y, u, v) in boxes)
        notes = [
            {"categories": [{"name": n}], "boundingPoly": [{"normalizedVertices": r}]}
            for n, r in rings
        ]
        return kili(JOB={"annotations": notes})
    values = (
        {
            "x": 100 * x,
            "y": 100 * y,
            "width": 100 * (u - x),
            "height": 100 * (v - y),
            "rectanglelabels": [n],
        }
        for n, (x, y, u, v) in boxes
    )
    return label_studio(*({"type": "rectanglelabels", "value": value} for value in values))


def changed(root, dataset, *changes):
    settings = Settings(data=str(root), out="out", cache=str(root.parent / "cache"))
    return rewrite(Source(open_store(str(root))), dataset, settings, list(changes))


names = st.text(st.characters(categories=["L", "P", "S"]), min_size=1, max_size=5)
spans = st.lists(st.integers(0, 20), min_size=2, max_size=2, unique=True).map(sorted)
xyxys = st.tuples(spans, spans).map(
    lambda s: tuple(v / 20 for v in (s[0][0], s[1][0], s[0][1], s[1][1]))
)


@pytest.mark.parametrize("tool", TOOLS)
@settings(max_examples=15)
@given(boxes=st.lists(st.tuples(names, xyxys), min_size=1, max_size=4))
def test_reading_and_writing_back_changes_nothing(tmp_path_factory, tool, boxes):
    dataset = read(root := tmp_path_factory.mktemp("data"), IMAGES | with_boxes(tool, boxes))
    assert (dataset.format, boxes_of(dataset)) == (tool, {"a.jpg": boxes, "b.jpg": []})
    same = [
        Finding(
            image="a.jpg",
            kind="x",
            where=b.where,
            given_label=n,
            proposed_label=n,
            given_xyxy=b.xyxy,
            proposed_xyxy=b.xyxy,
        )
        for b, (n, _) in zip(dataset.samples[0].boxes, boxes, strict=True)
    ]
    [(file, content)] = changed(root, dataset, *same).files.items()
    before, after = (
        TOOLS[tool](file, TOOLS[tool].load(c)) for c in ((root / file).read_bytes(), content)
    )
    assert before.content() == after.content()


@pytest.mark.parametrize("tool", TOOLS)
def test_every_kind_of_change(tmp_path, tool):
    dataset = read(tmp_path, IMAGES | with_boxes(tool, [("cat", MIDDLE), ("dog", MIDDLE)]))
    old, new = {"kind": "x", "given_xyxy": MIDDLE}, {"kind": "x", "proposed_xyxy": LEFT}
    done = changed(
        tmp_path,
        dataset,
        Finding(image="a.jpg", where="shape 1", given_label="cat", **old),
        Finding(
            image="a.jpg", where="shape 2", given_label="dog", proposed_label="cat", **old | new
        ),
        Finding(image="b.jpg", proposed_label="dog", **new),
    )
    again = read(tmp_path, done.files)
    assert (boxes_of(again), again.lint) == (
        {"a.jpg": [("cat", LEFT)], "b.jpg": [("dog", LEFT)]},
        [],
    )


def test_a_turned_box_is_its_hull_and_is_not_moved(tmp_path):
    value = {"x": 50, "y": 0, "width": 25, "height": 50, "rotation": 90, "rectanglelabels": ["cat"]}
    dataset = read(tmp_path, IMAGES | label_studio({"type": "rectanglelabels", "value": value}))
    hull = (0.25, 0, 0.5, 0.5)
    assert boxes_of(dataset)["a.jpg"] == [("cat", hull)]
    move = Finding(image="a.jpg", kind="x", where="shape 1", given_xyxy=hull, proposed_xyxy=LEFT)
    assert changed(tmp_path, dataset, move).refused


def brush(name, row):
    painted = np.arange(20)[:, None].repeat(40, 1) == row
    return {
        "type": "brushlabels",
        "value": {"rle": rle.brush_code(painted), "brushlabels": [name]},
    }


STROKES = {
    "cvat": cvat(
        '<polyline label="cat" points="0,5;39,5"/>',
        '<mask label="dog" rle="10, 10" left="15" top="14" width="10" height="2"/>',
    ),
    "labelme": labelme(
        {"label": "cat", "shape_type": "linestrip", "points": [[0, 5], [39, 5]]},
        {"label": "dog", "shape_type": "point", "points": [[20, 15]]},
    ),
    "label-studio": label_studio(brush("cat", 5), brush("dog", 15)),
    "kili": kili(
        A={
            "annotations": [
                {"categories": [{"name": "cat"}], "polyline": vertices((0, 0.25), (1, 0.25))}
            ]
        },
        B={"annotations": [{"categories": [{"name": "dog"}], "point": {"x": 0.5, "y": 0.75}}]},
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_strokes_are_scribbles_and_their_masks_are_written_beside_them(tmp_path, tool):
    dataset = read(data := tmp_path / "data", IMAGES | STROKES[tool])
    mask = mask_files.load(None, dataset.mask_encoding, dataset.samples[0])
    assert (dataset.classes, mask[[5, 10, 15], 20].tolist()) == (["cat", "dog"], [0, 255, 1])
    layers = [mask_files.write_layer(open_store(str(tmp_path / "cache")), np.ones_like(mask))]
    written = changed(data, dataset, Finding(image="a.jpg", kind="completed", layers=layers)).files
    assert mask_files.pixels_of(written["masks/a.png"])[[5, 10, 15], 20].tolist() == [0, 1, 1]
    assert read(data, written).samples == dataset.samples
    assert read(data, format="masks").classes == ["cat", "dog"]


def test_polygons_are_boxes_unless_masks_are_asked_for(tmp_path):
    given = IMAGES | cvat('<polygon label="cat" points="10,5;30,5;30,15;10,15"/>')
    assert boxes_of(read(tmp_path, given))["a.jpg"] == [("cat", MIDDLE)]
    masks = read(tmp_path, task="masks")
    assert (masks.classes, masks.samples[0].mask.pixels) == (
        ["background", "cat"],
        {0: 569, 1: 231},
    )


CHOICES = {
    "cvat": cvat('<tag label="cat"/><tag label="dog"/>'),
    "labelme": labelme(flags={"cat": True, "dog": True, "cow": False}),
    "label-studio": label_studio({"type": "choices", "value": {"choices": ["cat", "dog"]}}),
    "kili": kili(JOB={"categories": [{"name": "cat"}, {"name": "dog"}]}),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tags_of_whole_images(tmp_path, tool):
    dataset = read(tmp_path, IMAGES | CHOICES[tool])
    cat, dog = (head.name for head in dataset.heads)
    gone = Finding(image="a.jpg", kind="x", head=dog, proposed_label="no dog")
    assert changed(
        tmp_path, dataset, gone, gone.model_copy(update={"head": cat, "proposed_label": "no cat"})
    ).refused
    done = changed(
        tmp_path, dataset, gone, Finding(image="b.jpg", kind="x", head=dog, proposed_label="dog")
    )
    again = read(tmp_path, done.files)
    assert [again.labels_of(sample) for sample in again.samples] == [["cat"], ["dog"]]


@given(st.lists(st.integers(0, 40_000), min_size=1, max_size=5))
@settings(max_examples=15)
def test_painted_pixels_survive_both_codes(lengths):
    painted = rle.from_run_lengths([*lengths, 1], sum(lengths) + 1, 1)
    assert (rle.from_run_lengths(rle.run_lengths(painted), painted.size, 1) == painted).all()
    assert (rle.from_brush_code(rle.brush_code(painted), painted.size, 1) == painted).all()


def test_a_bad_shape_is_a_finding_with_its_place(tmp_path):
    box = {"label": "cat", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
    bad = [box | {"points": [[1, "x"]]}, box | {"label": None}, {"label": "cat"}, 7]
    dataset = read(tmp_path, IMAGES | labelme(box, *bad), verb="check")
    assert lint_of(dataset) == [("malformed_label", "a.json", f"shape {n}") for n in (2, 3, 4, 5)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x.xml": "<annotations><track/></annotations>"}, "export it as CVAT for images"),
        ({"x.json": '[{"image": "a.jpg", "annotation_id": 1}]'}, "JSON-MIN is unsupported"),
        (labelme({"label": "\ud800", "points": [[1, 1]]}), "surrogates not allowed"),
        ({"x.json": {"JOB": {"normalizedVertices": []}}}, "name no asset"),
        ({"x.json": '{"imagePath": "a.jpg",\n"shapes": [],}'}, r"x\.json line 2: not JSON"),
    ],
)
def test_what_is_unsupported_is_named(tmp_path, given, message):
    with pytest.raises(labelmend.InputError, match=message):
        read(tmp_path, IMAGES | given)


def test_roboflows_classes_may_have_any_name(tmp_path):
    dataset = read(
        tmp_path, IMAGES | {"_classes.csv": "filename, time, video\na.jpg, 1, 0\nb.jpg, 0, 1\n"}
    )
    assert [head.name for head in dataset.heads] == ["time", "video"] and not dataset.samples[
        0
    ].group


@pytest.mark.skipif(not EXPORTS.exists(), reason="needs the real exports")
def test_real_exports(tmp_path):
    urls = ["test_image1.jpg", "example.png", "image1.jpg", "42015077eed072c50d59232dcc0ad0b1.jpg"]
    images = write(tmp_path / "images", {name: jpeg(n) for n, name in enumerate(urls)})
    for folder in (*EXPORTS.iterdir(), *(EXPORTS / "label-studio").iterdir()):
        options = {}
        if not any(folder.rglob("*.jpg")):
            with pytest.raises(labelmend.InputError, match="--images"):
                labelmend.check(folder, tmp_path / "out")
            options = {"images": images}
        summary = labelmend.check(folder, tmp_path / "out", **options)
        assert summary.classes and summary.unlabelled_images < summary.images, folder
