import copy
import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitlens import PlateReader
from bitlens.edge.errors import InputError
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import save_image
from bitlens.firmware_host.access.importing.listing import read_listing
from bitlens.quant.tasks.plates.progress_report import rendered_scene
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer
from helpers import EXAMPLE, ROOT, bitlens, street, texts

MANUAL = (ROOT / "docs/regions.md").read_text(encoding="utf-8")
SMALL = json.loads(MANUAL.split("```json")[1].split("```")[0])


def region_of(description):
    return Region(json.dumps(description).encode())


def changed(path, value):
    description = target = copy.deepcopy(SMALL)
    for key in path[:-1]:
        target = target[key]
    if value is ...:
        del target[path[-1]]
    else:
        target[path[-1]] = value
    return description


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def test_patterns_expand_and_flow_inside_their_margins():
    region = region_of(SMALL)
    assert sorted({len(style.pattern) for style in region.styles}) == [5, 6, 7]
    assert sum(x.share for x in region.styles) == pytest.approx(4)
    for style in region.styles:
        first, last = style.layout.cells[0], style.layout.cells[-1]
        assert first[0] - 56 == pytest.approx(508 - last[0] - last[2]) and first[0] >= 56
    assert region.parse("ａb-12 345") == "AB12345"
    with pytest.raises(ValueError, match=r"fits no plate pattern$"):
        region.parse("é12")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("styles", 0, "pattern"), "leter*2 digit*3", "style 1: 'leter' is not a set"),
        (("styles", 0, "pattern"), "[ab] digit", "would lose or change"),
        (("layouts", "usual", "band"), [], "'band' is not a known key"),
        (("foldings", "one_row", 0, "box"), [0, 0, 520, 110], "in fractions"),
        (("styles", 1, "pattern"), "digit*x", "style 2: 'digit.x' must repeat like"),
        (("styles", 0, "pattern"), "digit*9 digit*9", "1 to 12 characters"),
        (("styles", 0, "layout"), "long", "style 1: 'long' is missing"),
        (("styles", 0, "colour"), "pink", "style 1: 'pink' is missing"),
        (("layouts", "usual", "flow", "y"), 90, "does not fit a 520×110 mm plate"),
        (("foldings", "one_row", 0, "share"), 0.5, "folding one_row: .* add up to 1"),
        (("sets",), ..., "'sets' is missing"),
        (("format",), 2, "format 2, but"),
    ],
)
def test_a_mistake_is_named(tmp_path, path, value, message):
    (tmp_path / "mine.json").write_text(json.dumps(changed(path, value)))
    with pytest.raises(InputError, match=f"mine.json: .*{message}"):
        Region.from_file(tmp_path / "mine.json")


@pytest.fixture(scope="module")
def glyphs():
    return Glyphs(region_of(SMALL))


@given(
    st.sampled_from([*paths(SMALL)]),
    st.sampled_from([..., None, 0, -3, 1e9, "", "A", "digit", [], [1], {}, {"a": 1}, True]),
)
def test_any_damage_gives_a_region_that_renders_or_a_message(glyphs, path, value):
    try:
        region = region_of(changed(path, value))
        renderer = PlateRenderer(region, glyphs)
    except InputError:
        return
    for style in region.styles:
        text = renderer.random_text(rng := Random(0), style)
        assert region.parse(text) == text
        assert renderer.draw(rng, style, text).std() > 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_region_file_as_notepad_saves_it(tmp_path, encoding):
    text = Model().read("region.json").decode().replace("\n", "\r\n").replace("•・", "")
    (tmp_path / "mine.json").write_bytes(text.encode(encoding))
    assert Region.from_file(tmp_path / "mine.json").styles == Region.of(Model()).styles


def test_a_new_region_trains_without_photos_and_its_model_follows_it(tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(SMALL))
    save_image(tmp_path / "hosts/car.jpg", street())
    (tmp_path / "hosts/labels.csv").write_text(
        "file,text,corners\ncar.jpg,京A12345,200 200 340 200 340 244 200 244", encoding="utf-8"
    )
    options = ["--region", tmp_path / "mine.json", "--hosts", tmp_path / "hosts", "--steps", 2, 2]
    result = bitlens("train", "plates", *options, "--from", "europe", "-o", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    assert "rendered plates of every kind: before" in result.stdout
    reader = PlateReader(tmp_path / "model")
    region, rng = reader.region, Random(1)
    assert "O" not in region.alphabet
    (style,) = region.styles_of("AB12345")
    renderer = PlateRenderer(region, Glyphs(region))
    picture, _ = rendered_scene(rng, renderer, style, "AB12345", street())
    assert texts(reader.read(picture)) == ["AB12345"]
    assert bitlens("train", "plates", "-o", tmp_path / "other").returncode == 2


def test_the_european_model_and_the_gates_lists_follow_its_region(engine):
    reader = PlateReader("europe", engine)
    (plate,) = reader.read(ROOT / "edge/examples/europe.jpg")
    assert (plate.text, plate.kind) == ("BA482KT", "white")
    assert "京A8K25Q" not in texts(reader.read(EXAMPLE))
    listing = read_listing("plate\nba-482 kt\nMÜ AB 123\nСА 1234 ВХ".encode(), reader.region)
    assert [x.entry.plate for x in listing.listed] == ["BA482KT", "MUAB123", "CA1234BX"]
