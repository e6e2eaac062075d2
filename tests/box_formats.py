"""Write one scene of boxes in each format, as that format's own tool would.

The writers here share no code with labelmend's, so tests can use them as an oracle.
"""

import json
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

WIDTH, HEIGHT = 40, 20
CLASSES = ("nut", "écrou", "=bolt & <co>")


@dataclass(frozen=True)
class Thing:
    id: int
    name: str
    xyxy: tuple[float, float, float, float]
    """In pixels."""

    @property
    def xywh(self):
        x1, y1, x2, y2 = self.xyxy
        return [x1, y1, x2 - x1, y2 - y1]

    @property
    def corners(self):
        x1, y1, x2, y2 = self.xyxy
        return [(x1, y2), (x1, y1), (x2, y1), (x2, y2)]

    @property
    def triangle(self):
        return self.corners[:3]

    @property
    def centre(self):
        x1, y1, x2, y2 = self.xyxy
        return (x1 + x2) / 2, (y1 + y2) / 2


def flat(points):
    return [value for point in points for value in point]


def scaled(points, whole=1):
    return [[whole * x / WIDTH, whole * y / HEIGHT] for x, y in points]


def yolo(scene, kind):
    def row(thing):
        values = flat(scaled([thing.centre, thing.xywh[2:]]))
        if kind == "polygons":
            values = flat(scaled(thing.triangle))
        if kind == "keypoints":
            values += [*values[:2], 2]
        return " ".join(map(str, [CLASSES.index(thing.name), *values])) + "\n"

    config = f"train: images\nval: images\nnames: {json.dumps(CLASSES)}\n"
    files = {"data.yaml": config + ("kpt_shape: [1, 3]\n" if kind == "keypoints" else "")}
    return files | {f"labels/{n}.txt": "".join(map(row, things)) for n, things in scene.items()}


def coco(scene, kind):
    def annotation(image, thing):
        record = {"id": thing.id, "image_id": image, "category_id": CLASSES.index(thing.name) + 1}
        record |= {"bbox": thing.xywh, "area": thing.xywh[2] * thing.xywh[3], "iscrowd": 0}
        record |= {"remark": "seen"} if thing.id % 2 else {}
        x1, y1, x2, y2 = thing.xyxy
        extras = {
            "polygons": {"segmentation": [flat(thing.triangle)]},
            "rectangles": {"segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]]},
            "keypoints": {"keypoints": [*thing.centre, 2], "num_keypoints": 1},
            "rotated": {"segmentation": [], "attributes": {"rotation": 180.0}},
        }
        return record | extras.get(kind, {})

    def document(order):
        skeleton = {"keypoints": ["centre"]} if kind == "keypoints" else {}
        size = {"width": WIDTH, "height": HEIGHT}
        return {
            "info": {"year": 2020},
            "images": [{"id": n, "file_name": f"images/{n}.jpg"} | size for n in scene],
            "categories": [{"id": n, "name": c} | skeleton for n, c in enumerate(CLASSES, 1)],
            "annotations": [annotation(n, t) for n, things in scene.items() for t in order(things)],
        }

    files = {"all.json": json.dumps(document(list))}
    if kind == "twice":
        files["copy.json"] = json.dumps(document(reversed), indent=2)
    return files


def voc(scene, kind):
    def element(thing):
        edges = zip(("xmin", "ymin", "xmax", "ymax"), thing.xyxy, strict=True)
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in edges)
        part = f"<part><name>head</name><bndbox>{box}</bndbox></part>" if kind == "parts" else ""
        name = f"<name>{escape(thing.name)}</name>"
        return f"<object>{name}{part}<pose>{thing.id}</pose><bndbox>{box}</bndbox></object>"

    def document(n, things):
        objects = "".join(map(element, things))
        return f'<annotation verified="yes"><filename>{n}.jpg</filename>{objects}</annotation>'

    files = {f"Annotations/{n}.xml": document(n, things) for n, things in scene.items()}
    if kind == "twice":
        files |= {f"backup/{n}.xml": document(n, things[::-1]) for n, things in scene.items()}
    return files


def cvat(scene, kind):
    def element(thing):
        common = f'label={quoteattr(thing.name)} z_order="{thing.id}"'
        if kind == "polygons":
            points = ";".join(f"{x},{y}" for x, y in thing.triangle)
            return f'<polygon {common} points="{points}"/>'
        if kind == "masks":
            left, top, width, height = map(int, thing.xywh)
            place = f'left="{left}" top="{top}" width="{width}" height="{height}"'
            return f'<mask {common} rle="0, {width * height}" {place}/>'
        edges = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*thing.xyxy)
        return f'<box {common} {edges} rotation="{180 if kind == "rotated" else 0}"/>'

    def document(order):
        images = "".join(
            f'<image id="{n}" name="{n}.jpg">{"".join(map(element, order(things)))}</image>'
            for n, things in scene.items()
        )
        return f"<annotations><version>1.1</version>{images}</annotations>"

    return {"all.xml": document(list)} | (
        {"copy.xml": document(reversed)} if kind == "twice" else {}
    )


def label_studio(scene, kind):
    def results(thing):
        common = {"id": f"r{thing.id}", "to_name": "photo"}
        common |= {"original_width": WIDTH, "original_height": HEIGHT}

        def result(type, from_name, **value):
            return common | {"type": type, "from_name": from_name, "value": value}

        (x, y), (width, height) = scaled([thing.xywh[:2], thing.xywh[2:]], 100)
        box, names = {"x": x, "y": y, "width": width, "height": height, "rotation": 0}, [thing.name]
        if kind == "polygons":
            points = scaled(thing.triangle, 100)
            return [result("polygonlabels", "things", points=points, polygonlabels=names)]
        if kind == "two controls":
            return [
                result("rectangle", "draw", **box),
                result("labels", "name", **box, labels=names),
            ]
        rectangle = result("rectanglelabels", "things", **box, rectanglelabels=names)
        if kind == "keypoints":
            [(x, y)] = scaled([thing.centre], 100)
            point = result("keypointlabels", "points", x=x, y=y, width=1, keypointlabels=["tip"])
            return [rectangle, point | {"id": f"k{thing.id}", "parentID": rectangle["id"]}]
        return [rectangle]

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=images/{n}.jpg"},
            "annotations": [{"result": flat(map(results, things)), "was_cancelled": False}],
        }
        for n, things in scene.items()
    ]
    return {"export.json": json.dumps(tasks)}


def labelme(scene, kind):
    def shapes(thing):
        common = {"label": thing.name, "description": f"thing {thing.id}"}
        if kind == "polygons":
            return [common | {"shape_type": "polygon", "points": thing.triangle}]
        box = common | {"shape_type": "rectangle", "points": [thing.xyxy[:2], thing.xyxy[2:]]}
        if kind == "keypoints":
            point = {"label": "tip", "shape_type": "point", "points": [thing.centre]}
            return [shape | {"group_id": thing.id} for shape in (box, point)]
        return [box]

    return {
        f"images/{n}.json": json.dumps({"imagePath": f"{n}.jpg", "shapes": flat(map(shapes, ts))})
        for n, ts in scene.items()
    }


def kili(scene, kind):
    def annotation(thing):
        points = scaled(thing.triangle if kind == "polygons" else thing.corners)
        return {
            "mid": str(thing.id),
            "type": "polygon" if kind == "polygons" else "rectangle",
            "categories": [{"name": thing.name}],
            "boundingPoly": [{"normalizedVertices": [{"x": x, "y": y} for x, y in points]}],
        }

    def asset(n, things):
        answers = {"THINGS": {"annotations": [*map(annotation, things)]}}
        return {"externalId": str(n), "latestLabel": {"jsonResponse": answers}}

    return {"assets.json": json.dumps([asset(n, things) for n, things in scene.items()])}


def csv(scene, kind):
    def rows(n, things):
        boxes = [f"{t.name},{CLASSES.index(t.name)},{','.join(map(str, t.xyxy))}" for t in things]
        return "".join(f"{n}.jpg,{WIDTH},{HEIGHT},{box}\n" for box in boxes or [",,,,,"])

    header = "filename,width,height,class,class_id,xmin,ymin,xmax,ymax\n"
    return {"boxes.csv": header + "".join(rows(n, things) for n, things in scene.items())}


def jsonl(scene, kind):
    def line(n, things):
        objects = {"id": [t.id for t in things], "bbox": [t.xywh for t in things]}
        objects["category"] = [t.name for t in things]
        if kind == "records":
            objects = [{"id": t.id, "bbox": t.xywh, "category": t.name} for t in things]
        return json.dumps({"file_name": f"{n}.jpg", "objects": objects}) + "\n"

    return {"images/metadata.jsonl": "".join(line(n, things) for n, things in scene.items())}


def dota(scene, kind):
    def row(thing):
        x1, y1, x2, y2 = thing.xyxy
        corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
        if kind == "rotated":
            corners = [(x1 + 1, y1), (x2, y1 + 1), (x2 - 1, y2), (x1, y2 - 1)]
        return " ".join(map(str, [*flat(corners), thing.name, 0])) + "\n"

    return {f"labelTxt/{n}.txt": "gsd:0.1\n" + "".join(map(row, ts)) for n, ts in scene.items()}


PLAIN = [
    *((write, "boxes") for write in (yolo, coco, voc, cvat, label_studio, labelme, kili)),
    *((write, "twice") for write in (coco, voc, cvat)),
    *((write, "boxes") for write in (csv, jsonl, dota)),
    (jsonl, "records"),
    (coco, "rectangles"),
    (label_studio, "two controls"),
]
"""The kinds of dataset that can take any change to a box."""
RICHER = [
    *((write, "polygons") for write in (yolo, coco, cvat, label_studio, labelme, kili)),
    *((write, "keypoints") for write in (yolo, coco, label_studio, labelme)),
    *((write, "rotated") for write in (coco, cvat)),
    (dota, "rotated"),
    (voc, "parts"),
    (cvat, "masks"),
]
"""The kinds whose objects are more than a box, so that none can be added or moved."""
