"""The site, as a user meets it. No page may raise an error or ask another origin."""

from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import zxingcpp
from playwright.sync_api import expect

from benchmarks.web.phone import PATIENCE, format_vectors, frame_of, phone, saved_rows, write_camera
from bitlens.export.bundles.web.serving import serving
from bitlens.export.bundles.web.writing import read_site
from code_texts import symbol
from helpers import EXAMPLE, EXAMPLE_TEXT, require_programs, scene

# The page's answer shows only briefly, and other news may replace it.
COPY_ALL = """() => new Promise((resolve) => {
  const status = document.querySelector("#status");
  const report = () => /copied/i.test(status.dataset.word) && resolve(status.dataset.word);
  new MutationObserver(report).observe(status, { attributes: true });
  document.querySelector("#copy").click();
})"""


@contextmanager
def visit(site_folder, camera=None):
    """The page, hosted in a subfolder, and a function that stops its server."""
    require_programs("chromium")
    site = {f"scan/{name}": x for name, x in read_site(site_folder).items()}
    with phone(camera) as browser, ExitStack() as server:
        port, problems = server.enter_context(serving(site, "127.0.0.1", 0)), []
        address = f"http://127.0.0.1:{port}/scan/"
        browser.on("request", lambda x: address in x.url or problems.append(x.url))
        browser.on("weberror", lambda x: problems.append(x.error))
        (page := browser.new_page()).goto(address)
        yield page, server.close
    assert problems == []


def wait_for_list(page, texts):
    expect(page.locator("#list bdi")).to_have_text(texts, timeout=PATIENCE)


def choose(page, picture):
    content = picture if isinstance(picture, bytes) else cv2.imencode(".png", picture)[1].tobytes()
    page.set_input_files("#photo", {"name": "a.png", "mimeType": "image/png", "buffer": content})


def barcode(text, kind=zxingcpp.QRCode):
    return np.asarray(zxingcpp.write_barcode_to_image(zxingcpp.create_barcode(text, kind), 4))


def test_the_camera_lists_a_plate_and_a_code_once_and_again_offline(site_folder, tmp_path):
    require_programs("ffmpeg")
    density, _, block = format_vectors()[0]
    frame = frame_of(block, density)
    frame[240:480, :400] = scene(EXAMPLE_TEXT)[140:380, 120:520]
    with visit(site_folder, write_camera(tmp_path / "a.y4m", [frame], 5)) as (page, stop_server):
        for is_offline in (False, True):
            expect(page.locator("#list li")).to_have_count(2, timeout=PATIENCE)
            assert {x["text"] for x in saved_rows(page)} == {EXAMPLE_TEXT, "bitlens"}
            page.get_by_text("Works offline.").wait_for()
            if not is_offline:
                errors = page.context.new_cdp_session(page).send("Page.getInstallabilityErrors")
                assert errors["installabilityErrors"] == []
                page.click("#camera")
                stop_server()
                page.context.set_offline(True)
                page.evaluate("localStorage.clear()")
                page.reload()


def test_a_refused_camera_is_explained_and_photos_are_read(site_folder):
    with visit(site_folder) as (page, _):
        page.get_by_text("The camera was refused").wait_for()
        page.click("#language")
        page.get_by_text("相机权限被拒绝").wait_for()
        choose(page, b"not a picture")
        page.get_by_text("浏览器无法打开这张图片").wait_for()
        page.click("#language")
        choose(page, np.zeros((1, 1, 3), np.uint8))
        page.get_by_text("Nothing was found").wait_for()

        markup, formula, ean = "<img src=x onerror=alert(1)>", '=1+1,"\u202e', "4006381333931"
        pictures = [barcode(markup), barcode(formula), barcode(ean, zxingcpp.EAN13)]
        shown = [EXAMPLE_TEXT, markup, '=1+1,"\\u202e', ean]
        for count, picture in enumerate([EXAMPLE.read_bytes(), *pictures], 1):
            choose(page, picture)
            wait_for_list(page, shown[:count][::-1])
        page.click("#clear")
        wait_for_list(page, [])
        page.click("#undo")
        page.reload()
        rows = saved_rows(page)
        assert [x["text"] for x in rows] == [EXAMPLE_TEXT, markup, f"'{formula}", ean]
        assert [x["format"] for x in rows] == ["plate", "qrcode", "qrcode", "ean13"]
        assert bytes.fromhex(rows[2]["payload"]) == formula.encode()

        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        assert page.evaluate(COPY_ALL) == "copied"
        shown[2] = f"'{shown[2]}"
        assert page.evaluate("navigator.clipboard.readText()").splitlines() == shown


def test_undo_outlasts_a_new_scan_and_no_formula_hides_behind_a_semicolon(site_folder):
    with visit(site_folder) as (page, _):
        page.get_by_text("The camera was refused").wait_for()
        choose(page, barcode("first"))
        wait_for_list(page, ["first"])
        page.click("#clear")
        choose(page, barcode("x;=1+1;y"))
        wait_for_list(page, ["x;=1+1;y"])
        page.click("#undo")
        assert [x["text"] for x in saved_rows(page)] == ["first", "x;'=1+1;y"]


def test_a_code_in_gb2312_is_chinese_unless_it_names_another_encoding(site_folder):
    with visit(site_folder) as (page, _):
        page.get_by_text("The camera was refused").wait_for()
        choose(page, symbol("东门".encode("gb2312")))
        wait_for_list(page, ["东门"])
        choose(page, symbol("张三".encode("gb2312"), eci=3))
        wait_for_list(page, ["ÕÅÈý", "东门"])


def test_a_half_uploaded_site_is_not_kept(site_folder):
    require_programs("chromium")
    site = read_site(site_folder)
    site["scanner/plates.onnx"] = site["scanner/codes.onnx"]
    settled = """async () => {
      const registration = await navigator.serviceWorker.register("/offline.js");
      const worker = registration.installing ?? registration.waiting ?? registration.active;
      while (worker.state === "installing") await new Promise((done) => setTimeout(done, 50));
      return worker.state;
    }"""
    with serving(site, "127.0.0.1", 0) as port, phone() as browser:
        (page := browser.new_page()).goto(f"http://127.0.0.1:{port}/scanner/settings.json")
        assert page.evaluate(settled) == "redundant"


def test_a_scanner_that_cannot_load_says_why(site_folder):
    require_programs("chromium")
    site = {name: x for name, x in read_site(site_folder).items() if name != "scanner/plates.onnx"}
    with serving(site, "127.0.0.1", 0) as port, phone() as browser:
        (page := browser.new_page()).goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#status")).to_contain_text("plates.onnx: HTTP 404", timeout=PATIENCE)
