"""Boxes in CSV files, JSON Lines and DOTA's text files, as tools spell them."""

import json

import pytest

import labelmend
from class_datasets import changed
from labelmend import InputError
from labelmend.core.dataset import Finding
from round_trips import mend
from support import boxes_of, jpeg, lint_of, read, write

IMAGES = {f"images/p{n}.jpg": jpeg(n) for n in range(3)}
NUT, BOLT = (0.1, 0.2, 0.6, 0.5), (0.7, 0.5, 1.0, 0.9)
BOXES = {"images/p0.jpg": [("nut", NUT)], "images/p1.jpg": [("bolt", BOLT)], "images/p2.jpg": []}
TENSORFLOW = (
    "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "p0.jpg,40,20,nut,4,4,24,10\np1.jpg,40,20,bolt,28,10,40,18\n"
)
SPELLINGS = {
    "TensorFlow": TENSORFLOW,
    "Open Images": "ImageID,LabelName,XMin,XMax,YMin,YMax\np0,nut,.1,.6,.2,.5\np1,bolt,.7,1,.5,.9",
    "Make Sense": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width\n"
    "nut,4,4,20,6,p0.jpg,40\nbolt,28,10,12,8,p1.jpg,40",
    "RetinaNet": "images/p0.jpg,4,4,24,10,nut\nimages/p1.jpg,28,10,40,18,bolt\n",
    "beside the image's size": "id,width,height,name,x,y,w,h\np0,40,20,nut,4,4,20,6\n"
    "p1,40,20,bolt,28,10,12,8",
    "named centres": "image,label,x_center,y_center,width,height\np0,nut,.35,.35,.5,.3\n"
    "p1,bolt,.85,.7,.3,.4",
    "centres that only fit as such": "image,label,x,y,w,h\np0,nut,14,7,20,6\np1,bolt,34,14,12,8",
    "sides": "Photo;Part;Left;Top;Right;Bottom\np0.jpg;nut;4,0;4;24;10\np1.jpg;bolt;28;10;40;18",
    "from zero": "file,class,x0,y0,x1,y1\np0,nut,4,4,24,10\np1,bolt,28,10,40,18",
    "sizes in a cell": 'image_id,bbox,label\np0,"[4, 4, 20, 6]",nut\np1,"[28, 10, 12, 8]",bolt',
    "corners in a cell": "image_id,box,label\np0,4 4 24 10,nut\np1,28 10 40 18,bolt",
}


def change(image, box=None, dataset=None, name="", xyxy=None):
    given = {}
    if box:
        given = {"where": box.where, "given_label": dataset.classes[box.label]}
        given["given_xyxy"] = box.xyxy
    return Finding(image=image, kind="fix", proposed_label=name, proposed_xyxy=xyxy, **given)


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_is_read_and_written_back(tmp_path, text):
    dataset = read(tmp_path, IMAGES | {"boxes.csv": text})
    assert (dataset.format, boxes_of(dataset), dataset.lint) == ("csv", BOXES, [])
    first = dataset.samples[0]
    changes = [
        change(first.image, first.boxes[0], dataset, "bolt", (0.2, 0.1, 0.7, 0.7)),
        change(first.image, name="nut", xyxy=BOLT),
        change("images/p2.jpg", name="nut", xyxy=NUT),
    ]
    assert mend(tmp_path, dataset, changes)[1] == []
    assert boxes_of(read(tmp_path)) == BOXES | {
        first.image: [("bolt", (0.2, 0.1, 0.7, 0.7)), ("nut", BOLT)],
        "images/p2.jpg": [("nut", NUT)],
    }
    assert text.splitlines()[-1] in (tmp_path / "boxes.csv").read_text().splitlines()


def test_a_new_row_is_whole_or_is_not_written(tmp_path):
    header = "image,class_id,class_name,x1,y1,x2,y2,area,occluded,site,track\n"
    rows = "p0,0,nut,4,4,24,10,120,1,north,{}\np1,1,bolt,28,10,40,18,96,0,south,{}\n"
    dataset = read(tmp_path, IMAGES | {"boxes.csv": header + rows.format("", "b")})
    added = [change(f"images/p{n}.jpg", name="bolt", xyxy=BOLT) for n in (0, 2)]
    _, [refused] = mend(tmp_path, dataset, added)
    assert (tmp_path / "boxes.csv").read_text().endswith("p0,1,bolt,28,10,40,18,96,0,north,\n")
    assert "a new row would lack site" in refused.detail


def test_rows_with_no_box_crowds_and_bad_rows(tmp_path):
    text = (
        "image,class,xmin,ymin,xmax,ymax,IsGroupOf,angle\np0,nut,4,4,24,10,0,0\np0,nut,0,0,9,9,1,0\n"
        "p1,No finding,,,,,,\np2,nut,4,four,24,10,0,0\np2,nut,4,4,24,10,0,30\np2,,4,4,24,10,0,0"
    )
    dataset = read(tmp_path, IMAGES | {"boxes.csv": text})
    assert [[box.ignore for box in s.boxes] for s in dataset.samples] == [[False, True], [], []]
    assert [s.trainable for s in dataset.samples] == [True, True, False]
    assert [where for *_, where in lint_of(dataset)] == ["line 5", "line 6", "line 7"]
    assert dataset.classes == ["nut"]


def test_a_table_of_classes_for_most_images_comes_before_one_of_boxes(tmp_path):
    classes = "image,class,box\np0,nut,A1\np1,bolt,B2\n"
    dataset = read(tmp_path, IMAGES | {"boxes.csv": TENSORFLOW, "labels.csv": classes})
    assert dataset.task == "classes" and "boxes.csv are left out" in dataset.notes[0]
    assert changed(tmp_path, dataset, ("images/p0.jpg", "class", "bolt")).files.keys() == {
        "labels.csv"
    }
    assert boxes_of(read(tmp_path, task="boxes")) == BOXES


def test_a_crop_in_a_table_of_classes_is_no_box_unless_asked(tmp_path):
    text = "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n4,4,24,10,0,p0.jpg\n28,10,40,18,1,p1.jpg"
    assert read(tmp_path, IMAGES | {"signs.csv": text}).task == "classes"
    assert boxes_of(read(tmp_path, task="boxes"))["images/p1.jpg"] == [("1", BOLT)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,class,segmentation\np0,nut,200 16 248 16\np1,bolt,", "run-length encoded masks"),
        ("ImageId,EncodedPixels\np0.jpg,1 5 41 5\np1.jpg,3 2", "run-length encoded masks"),
        ("id,class,counts\np0,nut,1 5 41 5\np1,bolt,-1", "run-length encoded masks"),
        ("image,BoxesString,domain\np0,1 2 9 9;3 3 7 8,a\np1,no_box,b", "coordinates of shapes"),
    ],
)
def test_a_table_of_other_shapes_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, IMAGES | {"train.csv": text}, verb="check")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("holder", ["objects", ""])
def test_hugging_face_boxes_keep_their_types_and_their_other_fields(tmp_path, holder):
    def record(n, ids, boxes, classes):
        objects = {"box_id": ids, "bbox": boxes, "categories": classes}
        return {"file_name": f"p{n}.jpg", "night": True} | (
            {holder: objects} if holder else objects
        )

    untouched = record(1, [8], [[28, 10, 12, 8]], [1])
    given = lines(record(0, [7], [[4, 4, 20, 6]], [0]), untouched, record(2, [], [], []))
    dataset = read(tmp_path, IMAGES | {"images/metadata.jsonl": given})
    assert [*boxes_of(dataset).values()] == [[("0", NUT)], [("1", BOLT)], []]
    first = dataset.samples[0]
    changes = [change(first.image, first.boxes[0], dataset)]
    mend(tmp_path, dataset, [*changes, change("images/p2.jpg", name="0", xyxy=NUT)])
    expected = lines(record(0, [], [], []), untouched, record(2, [9], [[4, 4, 20, 6]], [0]))
    assert (tmp_path / "images/metadata.jsonl").read_text() == expected


@pytest.mark.parametrize("folder", ["labelTxt", "labels", "annfiles"])
def test_dota_files_are_known_by_their_rows(tmp_path, folder):
    files = {
        f"{folder}/p0.txt": "imagesource:GoogleEarth\ngsd:0.1\n4 4 24 4 24 10 4 10 nut 0\n",
        f"{folder}/p1.txt": "34 10 40 14 34 18 28 14 bolt\n0 0 5 0 5 5 0 5 bolt 1",
    }
    dataset = read(tmp_path, IMAGES | files)
    assert (dataset.format, dataset.lint) == ("dota", [])
    [upright], [rotated, difficult], _ = (sample.boxes for sample in dataset.samples)
    assert (upright.xyxy, rotated.xyxy) == (NUT, BOLT)
    assert rotated.oriented and difficult.ignore and not upright.oriented


CVAT_EXPORT = """<annotations><image id="0" name="p0.jpg">
<box label="bolt" xtl="4" ytl="4" xbr="24" ybr="10"/></image></annotations>"""


@pytest.mark.parametrize(
    "files",
    [
        {"boxes.csv": TENSORFLOW},
        {"labelTxt/p0.txt": "4 4 24 4 24 10 4 10 nut", "labelTxt/p1.txt": "1 1 5 1 5 5 1 5 bolt"},
        {
            "metadata.jsonl": lines(
                {"file_name": "p0.jpg", "objects": {"bbox": [[4, 4, 20, 6]], "label": ["nut"]}},
                {"file_name": "p1.jpg", "objects": {"bbox": [[1, 1, 4, 4]], "label": ["bolt"]}},
            )
        },
    ],
)
def test_apply_takes_an_export_into_these_formats(tmp_path, files):
    data = write(tmp_path / "data", IMAGES | files)
    write(tmp_path, {"export.xml": CVAT_EXPORT})
    labelmend.apply(data, tmp_path / "out", from_=tmp_path / "export.xml")
    assert boxes_of(read(tmp_path / "out/dataset"))["images/p0.jpg"] == [("bolt", NUT)]
