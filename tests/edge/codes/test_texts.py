from random import Random

import numpy as np
import pytest
import zxingcpp

from bitlens import CodeScanner
from code_texts import TEXTS, symbol


@pytest.fixture(scope="module")
def scanner():
    return CodeScanner(formats="barcodes")


@pytest.mark.parametrize(("text", "encoding"), TEXTS)
def test_a_code_that_names_no_encoding(scanner, text, encoding):
    (code,) = scanner.read(symbol(text.encode(encoding)))
    assert (code.text, code.payload) == (text, text.encode(encoding))


@pytest.mark.parametrize("family", [zxingcpp.DataMatrix, zxingcpp.Aztec, zxingcpp.PDF417])
def test_the_other_families_hold_chinese_too(scanner, family):
    assert [x.text for x in scanner.read(symbol("东门".encode("gbk"), family))] == ["东门"]


@pytest.mark.parametrize("family", [zxingcpp.QRCode, zxingcpp.Aztec, zxingcpp.PDF417])
def test_a_named_encoding_has_the_last_word(scanner, family):
    for eci, text in ((3, "¶«ÃÅ"), (20, "ｶｫﾃﾅ"), (29, "东门")):
        assert [x.text for x in scanner.read(symbol(b"\xb6\xab\xc3\xc5", family, eci))] == [text]


def test_nearly_any_two_common_characters_are_read(scanner):
    rng = Random(0)
    payloads = [
        bytes(x for _ in range(2) for x in (rng.randint(0xB0, 0xD6), rng.randint(0xA1, 0xFE)))
        for _ in range(200)
    ]
    assert np.mean([scanner.read(symbol(x))[0].text == x.decode("gb2312") for x in payloads]) > 0.98


@pytest.mark.xfail(strict=True, reason="these bytes are two common Chinese characters as well")
def test_a_short_word_in_half_width_kana(scanner):
    assert [x.text for x in scanner.read(symbol("ﾔﾏﾀﾞ".encode("shift_jis")))] == ["ﾔﾏﾀﾞ"]


@pytest.mark.xfail(strict=True, reason="these bytes are a doubled Cyrillic letter too, as in мм")
def test_a_doubled_character_that_is_cyrillic_as_well(scanner):
    assert [x.text for x in scanner.read(symbol("谢谢".encode("gbk")))] == ["谢谢"]
