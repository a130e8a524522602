import pytest
from playwright.sync_api import expect

from benchmarks.camera.serving import served
from bitlens import make_code
from bitlens.edge.sources.images import save_image
from helpers import EXAMPLE, EXAMPLE_TEXT, street


@pytest.fixture(scope="module")
def url():
    with served("--token=s3cret") as (port, _):
        yield f"http://127.0.0.1:{port}/"


def test_a_picture_is_read_on_the_page_and_its_text_stays_text(phone, url, tmp_path):
    page = phone(url)
    page.fill("#token", "s3cret")
    page.press("#token", "Enter")
    page.set_input_files("#file", EXAMPLE)
    expect(page.locator("#results")).to_contain_text(EXAMPLE_TEXT)
    expect(page.locator("#picture")).to_be_visible()
    page.select_option("#pipeline", "codes")
    expect(page.locator("#status")).to_have_text("No codes found.")
    save_image(tmp_path / "code.png", make_code(street(), "<b>bold</b>"))
    page.set_input_files("#file", tmp_path / "code.png")
    expect(page.locator("#results")).to_contain_text("<b>bold</b>")
    page.set_input_files("#file", __file__)
    expect(page.locator("#status")).to_contain_text("not an image")


def test_the_openapi_page_needs_no_other_host(phone, url):
    page = phone(url)
    page.click("text=API")
    expect(page.locator("#api")).to_contain_text("Read licence plates.")
    expect(page.locator("#api")).to_contain_text("/v1/plate-reader/")
