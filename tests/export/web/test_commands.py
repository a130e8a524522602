import hashlib
import http.client
import re
import shutil
import ssl
import subprocess
import sys

import numpy as np
import pytest
import zxingcpp

from bitlens.edge.errors import ExportError
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.web import writing
from bitlens.export.bundles.web.packages import PACKAGES, files_of
from helpers import require_programs


def test_phone_shows_a_qr_code_and_serves_only_the_site_over_https(site_folder, tmp_path):
    folder = shutil.copytree(site_folder, tmp_path / "site")
    for path in (folder / "private.txt", tmp_path / "private.txt"):
        path.write_text("private")
    options = ["phone", folder, "--host", "127.0.0.1", "--port", "0"]
    command, said = [sys.executable, "-X", "utf8", "-m", "bitlens", *options], ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            while "Ctrl+C" not in said and (line := process.stdout.readline()):
                said += line
            address, port = re.search(r"Open (https://127.0.0.1:(\d+)/)", said).groups()
            certificate = ssl.get_server_certificate(("127.0.0.1", int(port)))
            trusting, answers = ssl.create_default_context(cadata=certificate), {}
            for path in (
                "/",
                "/scanner/plates.onnx",
                "/private.txt",
                "/../private.txt",
                "/scanner/",
            ):
                link = http.client.HTTPSConnection("127.0.0.1", int(port), context=trusting)
                link.request("GET", path)
                answers[path] = (answer := link.getresponse()).status, answer.read()
        finally:
            process.terminate()
    assert [status for status, _ in answers.values()] == [200, 200, 404, 404, 404]
    assert answers["/scanner/plates.onnx"][1] == (folder / "scanner/plates.onnx").read_bytes()
    assert hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest().hex(":").upper() in said
    lines = said.partition("Open")[0].splitlines()
    dark = [[x in inked for x in line] for line in lines for inked in ("▀█", "▄█")]
    picture = np.where(dark, 0, 255).astype(np.uint8).repeat(4, 0).repeat(4, 1)
    assert [x.text for x in zxingcpp.read_barcodes(picture)] == [address]


def test_the_lack_of_npm_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ExportError, match="npm is not installed"):
        writing.write_site(Model(), tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_a_package_must_have_its_pinned_checksum():
    require_programs("npm")
    with pytest.raises(ExportError, match="pinned checksum"):
        files_of(PACKAGES[1]._replace(sha512=PACKAGES[0].sha512))


def test_another_task_has_no_site(tmp_path):
    with pytest.raises(ExportError, match="a model for digits"):
        writing.write_site(Model("digits"), tmp_path)


def test_only_an_earlier_export_is_overwritten(site_folder, tmp_path, monkeypatch):
    site = writing.read_site(site_folder)
    monkeypatch.setattr(writing, "site_for", lambda *_: site)
    (page := tmp_path / "index.html").write_text("mine")
    with pytest.raises(ExportError, match="would be overwritten"):
        writing.write_site(Model(), tmp_path)
    assert page.read_text() == "mine"
    page.unlink()
    for _ in range(2):
        writing.write_site(Model(), tmp_path)
    assert writing.read_site(tmp_path) == site
