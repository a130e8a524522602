import json
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from bitlens import PlateReader, PlateTracker
from bitlens.edge.errors import InputError
from bitlens.edge.plates.grammar import Grammar
from bitlens.edge.plates.narrowing import for_countries
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import save_image
from bitlens.quant.synthesis.typefaces import SYMBOL_FONT
from helpers import bitlens, street, texts, write_video

LATIN = Region.of(Model("latin"))
BOLD = SYMBOL_FONT.replace("DejaVuSans", "DejaVuSansMono-Bold")


def lettered(size, lines, ground=(235, 235, 235), ink=(20, 20, 20)):
    """Each line is a text, the height of its middle, and its size."""
    picture = Image.new("RGB", size, ground)
    for text, middle, tall in lines:
        font = ImageFont.truetype(BOLD, tall)
        ImageDraw.Draw(picture).text((size[0] / 2, middle), text, ink, font, anchor="mm")
    return np.array(picture)


def on_a_car(plate, width, left=230):
    """Drawn apart from the renderer that the model learnt from."""
    picture = street()
    cv2.rectangle(picture, (left - 130, 150), (left + width + 130, 380), (70, 45, 40), -1)
    plate = cv2.copyMakeBorder(plate, *[8] * 4, cv2.BORDER_CONSTANT, value=(15, 15, 15))
    plate = cv2.resize(plate, (width, width * len(plate) // plate.shape[1]), interpolation=3)
    picture[260 : 260 + len(plate), left : left + width] = plate
    return picture


def european(text, left=230):
    plate = lettered((56 * len(text) + 30, 110), [(text, 55, 92)])
    band = np.full((110, 44, 3), (170, 60, 10), np.uint8)
    return on_a_car(cv2.resize(np.hstack([band, plate]), (520, 110)), 180, left)


def steps_of(*symbols, region=LATIN):
    """A reader's chances: each symbol, or each of some rivals, and then a blank."""
    chances = np.zeros((32, len(region.classes) + 1), np.float32)
    for place, rivals in enumerate(symbols):
        for symbol in rivals:
            chances[2 * place, region.classes.index(region.shapes_of(symbol)) + 1] += 1 / len(
                rivals
            )
    chances[:, 0] = 1 - chances.sum(axis=1)
    return chances


@pytest.fixture(scope="module")
def reader():
    return PlateReader("latin")


@pytest.mark.parametrize(
    ("country", "typed"),
    [
        ("pl", "PO 1AB23"), ("pl", "KRA 12A3"), ("de", "LDS-AB 12E"), ("de", "K-A 12H"),
        ("de", "MÜ-A 123"), ("ie", "191-D-12345"), ("fr", "1234 AB 56"), ("uk", "AB12 CDE"),
        ("at", "W 12345 A"), ("hr", "ČK 123-AB"), ("br", "RIO2A18"), ("in", "MH 12 DE 1433"),
        ("us", "7ABC123"), ("ca", "ABCD 123"), ("au", "1AB-2CD"), ("gr", "ΥΑΒ-1234"),
    ],
)  # fmt: skip
def test_a_countrys_plates_fit_its_patterns(country, typed):
    region = for_countries(LATIN, country)
    assert region.is_usual(region.parse(typed))


@pytest.mark.parametrize(
    ("countries", "text"), [("br", "NZO6276"), ("no", "NZ06276"), ("de,at", "KOA123")]
)
def test_countries_settle_o_against_zero(countries, text):
    chances = steps_of(*text.replace("O", "0"))
    assert Grammar(for_countries(LATIN, countries)).search(chances) == {text: pytest.approx(1)}


def test_a_pattern_is_a_prior_and_not_a_fence():
    search = Grammar(for_countries(LATIN, "br")).search
    assert search(steps_of(*"HELL0")) == {"HELLO": pytest.approx(1)}
    assert search(steps_of(*"ABC", "I1", *"234")) == pytest.approx(
        {"ABC1234": 1 / 1.05, "ABCI234": 0.05 / 1.05}
    )


def test_a_gap_costs_no_confidence_and_is_reported():
    grammar, chances = Grammar(LATIN), steps_of(*"B AB 123")
    assert grammar.search(chances) == {"BAB123": pytest.approx(1)}
    assert grammar.spaced("BAB123", [steps_of(*"BAB1234"), chances]) == "B AB 123"


@pytest.mark.parametrize("spaced", ["B AB 123", "BA B 123", "MÜ A 123", "MU A 123", "XQ7ZZ9K2"])
def test_accents_gaps_and_odd_texts_are_read(reader, spaced):
    (plate,) = reader.read(european(spaced))
    assert (plate.text, plate.spaced, plate.kind) == (spaced.replace(" ", ""), spaced, "white")


def test_small_print_is_passed_over_and_two_rows_are_read(reader):
    american = lettered((305, 152), [("NEVADA", 22, 24), ("Silver State", 136, 18)])
    american[42:118, 10:295] = cv2.resize(lettered((400, 90), [("7KMT482", 45, 92)]), (285, 76))
    assert texts(reader.read(on_a_car(american, 120))) == ["7KMT482"]
    square = lettered((300, 200), [("KA 25", 55, 92), ("E4873", 145, 92)], (30, 200, 240))
    assert texts(reader.read(on_a_car(square, 120))) == ["KA25E4873"]


@pytest.mark.parametrize("words", ["EXPRESS", "Plumbing", "0171 555 0134", "MAIN STREET"])
def test_lettering_on_a_van_is_no_plate(reader, words):
    van = lettered((640, 480), [(words, 200, 44)], (225, 225, 220), (140, 40, 20))
    assert reader.read(van) == []


def test_europe_is_the_same_weights_with_europes_patterns():
    latin, europe = Model("latin"), Model("europe")
    assert Region.of(europe).styles == for_countries(LATIN, "europe").styles
    assert all(europe.read(x) == latin.read(x) for x in latin.files_in("onnx"))
    assert latin.byte_count("onnx") < 600_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "latin", "countries": ["de", "germany"]}, "'germany': choose from .* de "),
        ({"model": "latin", "countries": ""}, "choose from"),
        ({"model": "europe", "countries": "us"}, "'us'"),
        ({"countries": "de"}, "use the model latin"),
        ({"model": "latin", "region": "absent.json"}, "absent.json"),
    ],
)
def test_a_wrong_choice_is_named(options, message):
    with pytest.raises(InputError, match=message):
        PlateReader(**options)


def test_a_users_patterns_need_no_training(tmp_path):
    style = {"kind": "staff", "pattern": "[ZOO|CO] _ digit*3"}
    (path := tmp_path / "mine.json").write_text(json.dumps({"format": 2, "styles": [style]}))
    reader = pickle.loads(pickle.dumps(PlateReader("latin", region=path)))
    assert [(x.text, x.kind) for x in reader.read(european("ZOO 573"))] == [("ZOO573", "staff")]
    assert texts(reader.read(european("HK 482 TR"))) == ["HK482TR"]

    done = bitlens("train", "plates", "--region", path, "--from", "latin", "-o", tmp_path / "mine")
    assert "weights are unchanged" in done.stdout, done.stderr
    picture = european("ZOO 573")
    assert PlateReader(tmp_path / "mine").read(picture) == reader.read(picture)

    path.write_text(json.dumps({"format": 2, "styles": [{"pattern": "É digit"}]}))
    with pytest.raises(InputError, match="cannot read 'É'"):
        PlateReader("latin", region=path)


def test_the_commands_and_the_tracker_take_countries(tmp_path):
    save_image(tmp_path / "car.png", european("NZO 6276"))
    done = bitlens("plates", tmp_path / "car.png", "--model=latin", "--countries=br", "--json")
    assert json.loads(done.stdout)["plates"][0]["text"] == "NZO6276", done.stderr
    frames = [european("NZO 6276", left) for left in range(140, 300, 5)]
    video = write_video(tmp_path / "car.avi", frames)
    assert texts(PlateTracker("latin", countries="br").watch(video)) == ["NZO6276"]
