import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import cv2
import numpy as np
import pytest

from bitlens import DocumentClassifier
from bitlens.edge.documents.classifier import MODES, TASK
from bitlens.edge.documents.keywords import Keywords
from bitlens.edge.documents.lexicon import Lexicon
from bitlens.edge.documents.rules import DEFAULT_RULES, keywords_of, load_rules
from bitlens.edge.documents.text import TextReader
from bitlens.edge.geometry import box_quad, image_quad
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import save_image
from bitlens.quant.synthesis.pasting import paste, seen_quad
from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.documents import layouts, other_papers, prose
from bitlens.quant.tasks.documents.permits import KNOWN_PERMITS, draw_permit
from bitlens.quant.tasks.documents.sheet import WHITE, Sheet
from helpers import EXAMPLE, bitlens, street


@pytest.fixture(scope="module")
def typefaces():
    return Typefaces({"NotoSansCJK-Regular.ttc": (2, 1)})


@pytest.fixture(scope="module")
def classifier(engine):
    return DocumentClassifier(engine=engine)


@pytest.fixture(scope="module")
def card(typefaces):
    return on_a_desk(layouts.id_front(Random(1), typefaces, str))


def place_of(sheet, turn=0, tilt=0):
    return seen_quad(Random(turn), *sheet.size * 850 / max(sheet.size), turn, tilt) + 550


def on_a_desk(sheet, turn=0, tilt=0):
    paste(scene := street(1100, 1100), sheet.image, place_of(sheet, turn, tilt))
    return scene


def kinds(documents):
    return sorted(document.kind for document in documents)


@pytest.mark.parametrize("layout", layouts.PAGES, ids=lambda layout: layout.__name__)
def test_every_page_is_known_at_each_rotation_and_tilted(classifier, typefaces, layout):
    for turn in (0, 90, 183, 270):
        sheet = layout(Random(turn), typefaces, str)
        (document,) = classifier.read(on_a_desk(sheet, turn, tilt=20))
        assert document.kind == layouts.PAGES[layout]
        assert document.keywords
        assert np.abs(document.corners - place_of(sheet, turn, tilt=20)).max() < 20


@pytest.mark.parametrize("mode", MODES)
def test_corners_start_at_the_documents_own_top_left_in_every_mode(typefaces, mode):
    sheet = layouts.id_front(Random(1), typefaces, str)
    (document,) = DocumentClassifier(mode=mode).read(on_a_desk(sheet, 170))
    assert np.abs(document.corners - place_of(sheet, 170)).max() < 20


def test_a_scan_that_is_cut_to_its_edges_has_the_pictures_corners(classifier, typefaces):
    (document,) = classifier.read(scan := layouts.driving_licence(Random(0), typefaces, str).image)
    assert np.abs(document.corners - image_quad(scan)).max() < 20


@pytest.mark.parametrize("name", ["002.jpg", "012.jpg"])
def test_corners_do_not_cut_through_a_card_that_fills_the_picture(data, name):
    image = cv2.imread(str(data / "documents/test" / name))
    (document,) = DocumentClassifier().read(image)
    assert np.abs(document.corners - image_quad(image)).max() < 0.05 * image.shape[1]


@pytest.mark.parametrize(("x", "y"), [(60, 60), (730, 1400), (1400, 2800)])
def test_a_life_size_card_is_found_anywhere_on_a_scanned_page(typefaces, x, y):
    page, place = np.full((3508, 2480, 3), 250, np.uint8), box_quad(x, y, x + 1011, y + 638)
    paste(page, layouts.id_front(Random(1), typefaces, str).image, place)
    (document,) = DocumentClassifier().read(page)
    assert document.kind == "id_card"
    assert np.abs(document.corners - place).max() < 40


def test_permits_are_not_taken_for_documents(typefaces):
    classifier = DocumentClassifier()
    scans = {x.title: draw_permit(Random(0), typefaces, [x]).image for x in KNOWN_PERMITS}
    assert [title for title, scan in scans.items() if classifier.read(scan)] == []


def test_no_permits_words_satisfy_a_rule():
    rules = load_rules()
    keywords = Keywords(keywords_of(rules))
    for permit in KNOWN_PERMITS:
        found = set().union(*map(keywords.find, [permit.title, *permit.labels]))
        holding = [x for x, each in rules.items() for rule in each.values() if rule.verdict(found)]
        assert holding == [], permit.title


def test_a_copy_that_is_marked_for_a_purpose_is_still_an_identity_card(card):
    lines = ["姓名", "公民身份号码", "仅供办理居住证使用"]
    assert kinds(DocumentClassifier(text_reader=lambda _: lines).read(card)) == ["id_card"]


@pytest.mark.parametrize(
    "corners",
    [
        [[160, 130], [550, 130], [420, 280], [20, 280]],
        pytest.param(
            [[230, 170], [620, 170], [440, 300], [20, 300]],
            marks=pytest.mark.xfail(
                strict=True,
                reason="the picture network suggests no kind for a card that leans by 56°, "
                "so its words are never sought",
            ),
        ),
    ],
)
def test_a_steeply_tilted_card_is_straightened(classifier, typefaces, corners):
    sheet = layouts.id_back(Random(0), typefaces, str).image
    paste(scene := street(), sheet, np.float32(corners))
    assert kinds(classifier.read(scene)) == ["id_card"]


def test_only_doubtful_characters_lean_towards_keywords():
    lexicon = Lexicon(["abc", "absent"], "abcx")
    for chance, expected in ((0.2, "xabc"), (1e-5, "xaxc")):
        chances = np.eye(4)[[3, 0, 3, 2]]
        chances[2] = 0, chance, 0.1, 0.9 - chance
        symbols, _ = lexicon.prefer(chances, chances.max(axis=1))
        assert "".join("abcx"[x] for x in symbols) == expected


def test_several_kinds_in_one_picture_from_several_threads(classifier, typefaces):
    scene = street(1500, 1000)
    paste(scene, layouts.id_back(Random(0), typefaces, str).image, box_quad(30, 40, 710, 470))
    paste(
        scene,
        layouts.vehicle_licence(Random(0), typefaces, str).image,
        box_quad(780, 500, 1440, 950),
    )
    with ThreadPoolExecutor(3) as pool:
        for documents in pool.map(classifier.read, [scene] * 3):
            assert kinds(documents) == ["id_card", "vehicle_licence"]


def test_other_papers_look_alikes_and_odd_pictures_give_nothing(classifier, typefaces):
    rng = Random(0)
    sheets = [draw(rng, typefaces) for draw in other_papers.OTHER_PAPERS]
    sheets += [x(rng, typefaces, lambda word: prose.chinese(rng, len(word))) for x in layouts.PAGES]
    assert [kinds(classifier.read(on_a_desk(sheet))) for sheet in sheets] == [[]] * len(sheets)
    by_words = DocumentClassifier(mode="weak")
    for shape in ((1, 1), (2, 5000), (3000, 3), (60, 60)):
        noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        assert classifier.read(noise) == by_words.read(noise) == []


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_asks_for_its_own_evidence(mode, card):
    def found(image, *lines):
        return "id_card" in kinds(
            DocumentClassifier(mode=mode, text_reader=lambda _: lines).read(image)
        )

    assert found(card) == (mode == "picture")
    assert not found(card, "民 族", "有效期限") or mode == "picture"
    assert found(card, "民 族", "住址") == ("strong" not in mode)
    assert found(street(), "姓名", "性别", "公民身份号码") == ("picture" not in mode)
    assert "id_card" in kinds(DocumentClassifier(mode=mode).read(card))


def test_no_more_is_read_than_the_rules_need(card, tmp_path):
    (rules := tmp_path / "rules.toml").write_text("[id_card]\nstrong = '姓名 OR 性别'", "utf-8")
    asked = []

    def lines(image):
        for line in ("某某", "姓名", "性别", "secret"):
            asked.append(line)
            yield line

    classifier = DocumentClassifier(rules=rules, text_reader=lines)
    assert classifier.read(EXAMPLE) == asked == []
    assert classifier.read(card)[0].keywords == ("姓名",)
    assert asked == ["某某", "姓名"]


def test_full_text_comes_only_on_request_and_stays_out_of_logs(card, tmp_path):
    (document,) = DocumentClassifier(text=True).read(cv2.rotate(card, cv2.ROTATE_180))
    assert document.text.index("姓名") < document.text.index("公民身份号码")
    assert max(document.text.split(), key=len) not in repr(document)
    save_image(path := tmp_path / "card.png", card)
    plain, full = (bitlens("documents", path, "--json", *x) for x in ([], ["--text"]))
    fields = {"kind", "confidence", "keywords", "corners"}
    assert json.loads(plain.stdout)["documents"][0].keys() == fields
    assert "住址" in json.loads(full.stdout)["documents"][0]["text"]
    assert plain.stderr == full.stderr == ""


def test_a_rules_file_adds_a_kind(typefaces, card, tmp_path):
    added = "\n[permit]\nstrong = '停车许可 AND \"Zone B\" AND NOT 作废'"
    (rules := tmp_path / "rules.toml").write_bytes(DEFAULT_RULES.read_bytes() + added.encode())
    sheet = Sheet(Random(0), typefaces, 700, 450, [WHITE])
    sheet.write(0.1, 0.2, "停车许可", 0.07, until=0.6)
    sheet.write(0.1, 0.5, "Zone B 12", 0.07)
    save_image(tmp_path / "permit.png", on_a_desk(sheet))
    sheet.write(0.1, 0.8, "已作废", 0.07)
    save_image(tmp_path / "void.png", on_a_desk(sheet))
    save_image(tmp_path / "card.png", card)
    (tmp_path / "labels.csv").write_text(
        "file,kind\npermit.png,permit\nvoid.png,other\ncard.png,id_card\nblank.png,"
    )
    result = bitlens("eval", "documents", tmp_path, "--rules", rules)
    assert "3 of 3 pictures right" in result.stdout
    (document,) = DocumentClassifier(rules=rules).read(tmp_path / "permit.png")
    assert np.abs(document.corners - place_of(sheet)).max() < 20
    assert "line 5: expected a file, and kinds" in result.stderr


def test_a_line_of_mixed_text_is_spelt(typefaces, engine):
    text = "合同编号:AB-20005(第3页)"
    line = np.pad(255 - typefaces.choose(Random(0)).print(text).ink, 3, constant_values=255)
    assert TextReader(Model(task=TASK), engine, 1).spell(line)[0] == text


def test_training_goes_on_from_the_shipped_model(card, tmp_path):
    save_image(tmp_path / "photos/street.png", street())
    options = "-o", tmp_path / "model", "--from", "default", "--steps", 1, 1, 1
    result = bitlens("train", "documents", tmp_path / "photos", *options)
    assert result.returncode == 0, result.stderr
    assert kinds(DocumentClassifier(tmp_path / "model").read(card)) == ["id_card"]


def test_real_pictures(data):
    score = json.loads(bitlens("eval", "documents", data / "documents/test", "--json").stdout)
    assert score["failures"] == []
