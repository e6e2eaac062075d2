"""Class names in words, the file that describes them, and lists of classes that have no label."""

import pytest

from labelmend.core.errors import InputError
from labelmend.data.class_names import class_words, parse_descriptions, plain_words
from labelmend.data.ingest.declared_classes import without_declared_classes
from support import jpeg, read

IMAGES = {f"{number}.jpg": jpeg(number) for number in range(3)}


def table_of(*labels):
    return "image,label\n" + "".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tomato_sauce", "tomato sauce"),
        ("001.Black_footed_Albatross", "black footed albatross"),
        ("TrafficLight", "traffic light"),
        ("Käse", "käse"),
        ("猫", "猫"),
        ("0", ""),
        ("A", ""),
    ],
)
def test_a_name_becomes_plain_words(name, words):
    assert plain_words(name) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_descriptions_take_the_place_of_names(tmp_path, encoding):
    dataset = read(tmp_path, IMAGES | {"labels.csv": table_of("0", "no", "stop_sign")})
    content = "0: A Café\r\nno:  an empty   street\r\n".encode(encoding)
    words = class_words(dataset, parse_descriptions(content, "words.yaml"))
    assert words == ("a café", "an empty street", "stop sign")


@pytest.mark.parametrize("content", [b"", b"cat,a cat", b"cat: [a, b]", b"cat: \xff", b"a: b: c"])
def test_a_file_that_is_no_map_of_descriptions_is_refused(content):
    with pytest.raises(InputError, match=r"words\.yaml"):
        parse_descriptions(content, "words.yaml")


def test_the_description_of_an_unknown_class_is_refused(tmp_path):
    dataset = read(tmp_path, IMAGES | {"labels.csv": table_of("cat", "dog", "dog")})
    with pytest.raises(InputError, match="names cow, which is no class"):
        class_words(dataset, {"cow": "a cow"})


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (("", "", ""), ["cat", "dog", "owl"]),
        (("dog", "", ""), ["cat", "dog", "owl"]),
        (("dog", "fox", ""), ["dog", "fox"]),
    ],
)
def test_a_list_of_classes_counts_unless_the_labels_use_other_names(tmp_path, labels, classes):
    files = {"labels.csv": table_of(*labels), "classes.txt": "owl\r\n\r\ncat\r\ndog\r\n"}
    assert read(tmp_path, IMAGES | files, verb="select").classes == classes


@pytest.mark.parametrize("labels", [("", "", ""), ("dog", "", ""), ("owl", "dog", "")])
def test_results_from_before_a_list_of_classes_still_match_their_dataset(tmp_path, labels):
    before = read(tmp_path, IMAGES | {"labels.csv": table_of(*labels)}, verb="select")
    after = read(tmp_path, {"classes.txt": "owl\ncat\ndog"}, verb="select")
    assert after.digest() != without_declared_classes(after).digest() == before.digest()


def test_only_mend_and_select_start_from_names(tmp_path):
    files = IMAGES | {"classes.txt": "owl\ncat\n"}
    assert read(tmp_path, files, verb="mend", task="boxes").classes == ["owl", "cat"]
    with pytest.raises(InputError, match="found no labels"):
        read(tmp_path, verb="audit")
