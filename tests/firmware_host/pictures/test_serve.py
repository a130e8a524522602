import base64
import gzip
import io
import ipaddress
import json
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import cv2
import httpx
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.camera.serving import served
from benchmarks.gate.loopback import wait_for
from bitlens import PlateReader
from bitlens.edge.pipelines import EXAMPLES
from bitlens.firmware_host.pictures.app import make_app
from bitlens.firmware_host.pictures.desk import Limits
from bitlens.firmware_host.web.server import running
from helpers import EXAMPLE, EXAMPLE_TEXT, bitlens, require_programs, street

CAR = EXAMPLE.read_bytes()
ENCODED = base64.b64encode(CAR).decode()
LIMITS = Limits(threads=1, queue=2)
MULTIPART = {"content-type": "multipart/form-data; boundary=B"}
PART = b'--B\r\nContent-Disposition: form-data; name="upload"; filename="%s"\r\n\r\n%s\r\n'
FILE_PART, EMPTY_INPUT = PART % (b"car.jpg", CAR), PART % (b"", b"")


def client_of(port, **options):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False, **options)


@pytest.fixture(scope="module")
def api():
    with served() as (port, _), client_of(port) as client:
        yield client


@contextmanager
def service(reader=None, token=None, trusted=(), **limits):
    app = make_app({"plates": reader or PlateReader()}, replace(LIMITS, **limits), token, trusted)
    with running(app, "127.0.0.1", 0, None, None) as (_, port), client_of(port) as client:
        yield client


@pytest.mark.parametrize("task", ["plates", "codes", "documents", "digits"])
def test_each_pipeline_answers_as_its_command_does(api, task):
    picture = EXAMPLES / f"{task}.jpg"
    expected = json.loads(bitlens(task, picture, "--json").stdout)[task]
    assert api.post(f"/v1/{task}", content=picture.read_bytes()).json() == {task: expected}
    assert expected and f"/v1/{task}" in api.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    "upload",
    [
        {"content": CAR, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": [CAR[:1000], CAR[1000:]]},
        {"files": {"anything": ("车.jpg", CAR)}},
        {"files": {"upload": (None, CAR)}},
        {"files": {"upload": (None, ENCODED)}},
        {"data": {"upload": ENCODED}},
        {"json": {"upload": f"data:image/jpeg;base64,{ENCODED}"}},
        {"content": json.dumps({"upload": ENCODED}), "headers": {"content-type": "text/plain"}},
        {"json": {"upload": base64.urlsafe_b64encode(CAR).decode()}},
        {"files": {"Image": (None, CAR)}},
        {"content": FILE_PART + EMPTY_INPUT + b"--B--\r\n", "headers": MULTIPART},
    ],
    ids=[
        *("curl", "chunked", "file", "nameless", "base64 part", "form", "json"),
        *("json as text", "url-safe", "capital", "empty input"),
    ],
)
def test_ways_to_upload(api, upload):
    assert api.post("/v1/plates", **upload).json()["plates"][0]["text"] == EXAMPLE_TEXT


@pytest.mark.parametrize(
    ("upload", "status", "cause"),
    [
        ({}, 400, "empty"),
        ({"content": b"words"}, 400, "not an image"),
        ({"content": CAR[:20_000]}, 400, "truncated"),
        ({"files": [("upload", CAR)] * 2}, 400, "2 files"),
        ({"files": [("a", (None, "1"))] * 200}, 400, "too many fields"),
        ({"json": {"upload": [[]] * 5000}}, 400, "too many fields"),
        ({"json": {"upload": 7}}, 400, "no picture"),
        ({"data": {"upload_url": "car.jpg"}}, 400, "fetches no addresses"),
        ({"content": CAR, "headers": {"content-type": "multipart/form-data"}}, 400, "damaged"),
        ({"content": CAR, "headers": {"origin": "http://other.example"}}, 403, "other sites"),
        ({"content": CAR, "headers": {"host": "other.example"}}, 403, "--token"),
    ],
    ids=lambda x: "" if isinstance(x, dict) else None,
)
def test_a_bad_request_is_told_its_cause(api, upload, status, cause):
    response = api.post("/v1/plates", **upload)
    assert (response.status_code, response.json()["success"]) == (status, False)
    assert cause in response.json()["detail"]


def test_it_answers_as_plate_recognizer(api, reader):
    def ask(**fields):
        return api.post("/v1/plate-reader/", files={"upload": ("car.jpg", CAR)}, data=fields)

    answer = ask(regions=["cn", "hk"], camera_id="门", config="{}", mmc="true").json()
    assert (answer["filename"], answer["camera_id"], answer["version"]) == ("car.jpg", "门", 1)
    assert answer["timestamp"].endswith("Z") and answer["processing_time"] > 0
    assert answer["usage"]["max_calls"] > answer["usage"]["calls"] > 0
    assert api.get("/info/").json()["usage"]["calls"] == answer["usage"]["calls"]
    (result,) = answer["results"]
    assert result["plate"] == result["candidates"][0]["plate"] == EXAMPLE_TEXT.lower()
    assert (result["region"]["code"], result["vehicle"]["type"]) == ("cn", "Unknown")
    assert min(result["score"], result["dscore"]) > 0.9 and result["orientation"] == []
    box = result["box"]
    cut = cv2.imread(str(EXAMPLE))[box["ymin"] : box["ymax"], box["xmin"] : box["xmax"]]
    assert reader.read(cut)[0].text == EXAMPLE_TEXT and cut.shape[1] < 200
    assert ask(timestamp="2030-01-02T03:04:05").json()["timestamp"] == "2030-01-02T03:04:05"
    assert ask(config='{"threshold_o": 1}').json()["results"] == []
    for config in ("[1]", "{", '{"detection_mode": "vehicle"}'):
        assert ask(config=config).status_code == 400


@pytest.mark.parametrize("path", ["/v1/vision/alpr", "/v1/image/alpr"])
def test_it_answers_as_codeproject(api, path):
    answer = api.post(path, files={"upload": CAR}).json()
    (found,) = answer["predictions"]
    assert (answer["success"], answer["count"], found["plate"]) == (True, 1, EXAMPLE_TEXT)
    assert answer["message"] == f"Found {found['label']}" == f"Found Plate: {EXAMPLE_TEXT}"
    assert 2 < (found["x_max"] - found["x_min"]) / (found["y_max"] - found["y_min"]) < 4
    assert type(answer["inferenceMs"]) is type(answer["processMs"]) is int
    empty = api.post(path, files={"image": cv2.imencode(".png", street())[1].tobytes()}).json()
    assert (empty["predictions"], empty["message"]) == ([], "No plates found")
    assert api.post(path, files={"upload": CAR}, data={"min_confidence": 1}).json()["count"] == 0


def test_a_task_without_a_model_says_how_to_add_one(api):
    assert "--model" in api.post("/v1/classify", content=CAR).json()["detail"]


def test_a_token_is_needed_for_all_but_the_pages_and_health():
    with service(token="s3cret") as api:
        for path in ("/v1/plates", "/v1/plate-reader/", "/v1/vision/alpr"):
            for header, status in (("", 401), ("Bearer s3cre", 401), ("Token s3cret", 200)):
                response = api.post(path, content=CAR, headers={"authorization": header})
                assert response.status_code == status
        assert api.get("/metrics").status_code == api.get("/info/").status_code == 401
        assert api.get("/v1", auth=("anyone", "s3cret")).status_code == 200
        assert api.get("/health", headers={"host": "camera-box"}).json() == {"status": "ok"}


@pytest.mark.parametrize(("subnet", "status"), [("127.0.0.0/8", 200), ("192.0.2.0/24", 401)])
def test_a_trusted_client_needs_no_token(subnet, status):
    with service(token="s3cret", trusted=[ipaddress.ip_network(subnet)]) as api:
        assert api.post("/v1/plates", content=CAR).status_code == status


def test_the_command_refuses_unsafe_or_impossible_settings(api):
    for options, cause in (
        (["--host=0.0.0.0", "--token= "], "needs a --token"),
        (["--model=tiny", "--model=joint"], "choose one"),
        ([f"--port={api.base_url.port}"], "already in use"),
    ):
        done = bitlens("serve", *options)
        assert done.returncode and cause in done.stderr


def test_https_and_another_model(tmp_path):
    require_programs("openssl")
    files = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    subprocess.run([*making.split(), "-out", files[0], "-keyout", files[1]], check=True)
    with served(f"--certificate={files[0]}", f"--key={files[1]}", "--model=tiny") as (port, _):
        offer = httpx.get(f"https://127.0.0.1:{port}/v1", verify=False, trust_env=False).json()
    assert offer["pipelines"]["plates"] == "tiny"


class HeldReader(PlateReader):
    release = threading.Event()

    def read(self, image):
        assert self.release.wait(60)
        return super().read(image)


def test_a_full_queue_refuses_at_once_and_then_recovers():
    def metrics():
        families = text_string_to_metric_families(api.get("/metrics").text)
        return {(x.name, *x.labels.values()): x.value for each in families for x in each.samples}

    with service(HeldReader()) as api, ThreadPoolExecutor(2) as pool:
        held = [pool.submit(api.post, "/v1/plates", content=CAR) for _ in range(2)]
        wait_for(lambda: metrics()["bitlens_queue",] == 2)
        refused = api.post("/v1/plates", content=CAR)
        HeldReader.release.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert [x.result().status_code for x in held] == [200, 200]
        assert api.post("/v1/plates", content=CAR).status_code == 200
        api.get("/made-up")
        counts = {x[1:]: y for x, y in metrics().items() if x[0] == "bitlens_requests_total"}
    assert (counts["/v1/plates", "200"], counts["/v1/plates", "429"]) == (3, 1)
    assert counts["other", "404"] == 1


def test_each_page_of_an_upload_is_read_up_to_a_limit(monkeypatch):
    def pdf(*pages):
        first, scan = Image.new("RGB", (90, 60), "white"), io.BytesIO()
        first.save(scan, "PDF", save_all=True, append_images=pages, resolution=300)
        return scan.getvalue()

    car = Image.open(EXAMPLE)
    with service(pages=2) as api:
        for path, key in (("plates", "plates"), ("plate-reader/", "results")):
            assert [x["page"] for x in api.post(f"/v1/{path}", content=pdf(car)).json()[key]] == [2]
        refused = api.post("/v1/plates", content=pdf(car, car))
        assert (refused.status_code, "limit of 2 pages" in refused.text) == (413, True)
        content = pdf()
        monkeypatch.setitem(sys.modules, "pypdfium2", None)
        refused = api.post("/v1/plates", content=content)
        assert (refused.status_code, "[pdf]" in refused.text) == (415, True)


def test_limits_hold_and_give_their_room_back():
    size = len(CAR)
    with service(upload_bytes=size, held_bytes=size + 10, upload_seconds=2) as api:
        assert api.post("/v1/plates", content=CAR + b" ").status_code == 413
        assert api.post("/v1/plates", content=[CAR, b" "]).status_code == 413
        huge = cv2.imencode(".png", np.zeros((8001, 8000), np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])
        assert "pixels" in api.post("/v1/plates", content=huge[1].tobytes()).json()["detail"]
        with socket.create_connection(("127.0.0.1", api.base_url.port), 30) as slow:
            head = b"POST /v1/plates HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
            slow.sendall(head + b"Expect: 100-continue\r\n\r\n" + bytes(500))
            # The next upload must not overtake this one, or this one would be refused.
            assert b" 100 " in slow.recv(100)
            wait_for(lambda: api.post("/v1/plates", content=CAR).status_code == 429)
            assert b" 408 " in slow.recv(100)
        assert api.post("/v1/plates", content=CAR).status_code == 200


def test_a_large_upload_never_touches_the_disk(monkeypatch, tmp_path):
    large = cv2.imencode(".bmp", cv2.resize(cv2.imread(str(EXAMPLE)), (1600, 900)))[1].tobytes()
    with service() as api:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
        answer = api.post("/v1/plates", files={"upload": large}).json()
    assert answer["plates"][0]["text"] == EXAMPLE_TEXT


@pytest.mark.parametrize(
    ("upload", "cause"),
    [
        ({"content": b"car.jpg"}, "needs an @"),
        ({"files": {"upload": (None, "photos/car.jpg")}}, "needs an @"),
        ({"content": gzip.compress(CAR), "headers": {"content-encoding": "gzip"}}, "gzip"),
        ({"content": FILE_PART, "headers": MULTIPART}, "closing boundary"),
    ],
)
def test_a_slip_in_an_upload_is_named(api, upload, cause):
    answer = api.post("/v1/plates", **upload)
    assert answer.status_code == 400 and cause in answer.json()["detail"]
