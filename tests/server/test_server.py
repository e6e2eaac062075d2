"""The server's guards, and that what it has confirmed is stored."""

import io
import json
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import urllib3
from PIL import Image

import labelmend
from labelmend.server.serving import token_for
from reviews import CORNER, box_files, decision, missing, publish, served
from support import ROW, boxes_of, encoded, picture, read, upload, write


def get(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False)


def post(url, body, **headers):
    headers = {"Content-Type": "application/json"} | headers
    body = body.model_dump_json() if hasattr(body, "model_dump_json") else json.dumps(body)
    return urllib3.request("POST", url, body=body, headers=headers, retries=False)


@pytest.fixture
def results(tmp_path):
    return publish(tmp_path, box_files(4), [missing(2)]), read(tmp_path / "data")


def test_only_the_reviews_own_page_may_write(results):
    out, dataset = results
    fine = decision(dataset, "0.jpg")
    with served(out) as url:
        assert post(f"{url}/api/save", fine, Origin="http://localhost:1").status == 403
        assert post(f"{url}/api/save", fine, Origin="null").status == 403
        assert post(f"{url}/api/save", fine, **{"Content-Type": "text/plain"}).status == 415
        assert get(f"{url}/images/0", Host="review.example").status == 403
        assert not (out / "decisions").exists()
        assert post(f"{url}/api/save", fine, Origin=url).status == 200
        assert get(f"{url}/images/0").headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_any_other_address_than_loopback_needs_the_token(results):
    assert [bool(token_for(host)) for host in ("127.0.0.1", "::1", "localhost")] == [False] * 3
    assert token_for("0.0.0.0") != token_for("0.0.0.0") != ""
    with served(results[0], token="secret") as url:
        for path in ("", "images/0", "api/decisions.json", "?token=guess", "?token=%C3%A9"):
            assert get(f"{url}/{path}").status == 401
        assert post(f"{url}/api/next", {"page": "a"}).status == 401
        cookie = get(f"{url}/?token=secret").headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert get(f"{url}/images/0", Cookie=cookie.partition(";")[0]).status == 200


def test_it_serves_the_datasets_images_and_nothing_else(tmp_path):
    deep = Image.fromarray(np.full((20, 40), 4095, np.uint16))
    files = box_files(1) | {"deep.tif": encoded(deep, "TIFF"), "deep.txt": ROW}
    with served(publish(tmp_path, files, [])) as url:
        assert get(f"{url}/images/0").data == files["0.jpg"]
        assert Image.open(io.BytesIO(get(f"{url}/images/1").data)).getpixel((0, 0)) == (255,) * 3
        for path in ("images/2", "images/-1", "images/0.txt", "images/..%2Fout", "summary.json"):
            assert get(f"{url}/{path}").status == 404
        write(tmp_path / "data", {"0.jpg": encoded(picture(9))})
        assert "has changed" in get(f"{url}/images/0").data.decode()


def test_a_bad_decision_gets_its_cause(results):
    out, dataset = results
    good = decision(dataset, "0.jpg").model_dump(mode="json")
    faults = {
        "not an image of this review": {"image": "other.jpg"},
        "about other labels": {"given": {}},
        "a box needs an area": {"labels": {"boxes": [{"label": "nut", "xyxy": [0, 0, 0, 2]}]}},
        "needs a name": {"labels": {"boxes": [{"label": " ", "xyxy": CORNER}]}},
    }
    with served(out) as url:
        for message, fault in faults.items():
            response = post(f"{url}/api/save", good | fault)
            assert (response.status, message in response.data.decode()) == (400, True), message


def test_two_pages_get_different_images_and_a_reload_gets_its_own(results):
    with served(results[0]) as url:
        images = [post(f"{url}/api/next", {"page": page}).json()["image"] for page in "aba"]
    assert images == ["2.jpg", "0.jpg", "2.jpg"]


@pytest.mark.slow
def test_a_confirmed_decision_survives_a_kill(results, tmp_path):
    out, dataset = results
    command = [sys.executable, "-m", "labelmend", "review", out, "--port", "0"]
    for image, stop in ("2.jpg", signal.SIGKILL), ("0.jpg", signal.SIGINT):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().split()[-1]
                assert post(f"{url}api/next", {"page": "a"}).json()["image"] == image
                assert post(f"{url}api/save", decision(dataset, image, boxes=[])).status == 200
            finally:
                process.send_signal(stop)
            printed = process.stdout.read()
    assert process.returncode == 0 and "Images reviewed: 2 of 4. Wrong: 2." in printed
    shown = printed.partition("To write the dataset: ")[2].split()
    subprocess.run([sys.executable, "-m", *shown], check=True, capture_output=True)
    boxes = boxes_of(read(tmp_path / "out-reviewed/dataset"))
    assert [image for image in boxes if not boxes[image]] == ["0.jpg", "2.jpg"]


def test_results_and_data_may_lie_in_a_bucket(results, bucket, tmp_path):
    out, dataset = results
    summary = (out / "summary.json").read_text().replace(str(tmp_path / "data"), f"{bucket}/data")
    upload(write(out, {"summary.json": summary}), f"{bucket}/out")
    upload(tmp_path / "data", f"{bucket}/data")
    with served(f"{bucket}/out") as url:
        assert get(f"{url}/images/0").data == (tmp_path / "data/2.jpg").read_bytes()
        assert post(f"{url}/api/save", decision(dataset, "2.jpg", boxes=[])).status == 200
    done = labelmend.apply(f"{bucket}/data", f"{bucket}/reviewed", decisions=f"{bucket}/out")
    assert done.changes == {"spurious": 1}


def test_what_cannot_be_reviewed_is_refused_with_its_cause(results, tmp_path):
    out, _ = results
    with pytest.raises(labelmend.InputError, match="holds no results"):
        labelmend.review(tmp_path / "data", port=0)
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(labelmend.InputError, match="choose another --port"),
    ):
        labelmend.review(out, port=taken.getsockname()[1])
    write(tmp_path / "data", {"0.txt": ""})
    with pytest.raises(labelmend.InputError, match="has changed since"):
        labelmend.review(out, port=0)
