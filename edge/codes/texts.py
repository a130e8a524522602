"""The text of a barcode that does not name its encoding.

zxing-cpp guesses among UTF-8, Latin-1 and Shift JIS, but many Chinese systems print GB2312 or GBK.
A few bytes are often valid in several of these, so each reading is checked for signs of sense.
The web scanner's texts.js takes its patterns from here.
"""

import itertools
import re
import unicodedata

from bitlens.edge.tables import CHINESE, decode_text

PATTERNS = {
    "notAscii": r"[^\x00-\x7f]",
    "kana": "[｡-ﾟ]",  # half-width, as Shift JIS reads most of GB2312's bytes
    "joinedKana": "[ｳｶ-ﾄﾊ-ﾎ]ﾞ|[ﾊ-ﾎ]ﾟ|(?<=[ｷｼﾁﾆﾋﾐﾘﾞﾟ])[ｬｭｮ]|(?<=[ｧ-ｮｱ-ﾜﾞﾟ])ｰ",
    "strayKana": r"[^\x00-\x7f｡-ﾟ]|(?<![ｳｶ-ﾄﾊ-ﾎ])ﾞ|(?<![ﾊ-ﾎ])ﾟ|(?<![ｷｼﾁﾆﾋﾐﾘﾞﾟ])[ｬｭｮ]",
    "accentsInWord": "(?<=[A-Za-z]{2})[À-ÖØ-öø-ÿ]{2}(?=[A-Za-z])",
    "plate": "(?<![A-Za-z0-9])[鲁豫][A-Z][·. ]?[A-Z0-9]{4}",  # the provinces that are UTF-8 too
    "archaic": "[ѠѡѤ-ѱѴ-ѿ]",  # Cyrillic, less the two that old books and Mongolian still use
    "besideSmallLetter": r"[a-z][^\x00-\x7f]|[^\x00-\x7f][a-z]",
}
CODE_PAGES = (874, *range(1250, 1259))  # Windows': each has the letters and signs of a language
LONGEST_ACCIDENT = 4  # Chinese characters. About one in six is valid UTF-8 as well.
_COMMON = re.compile(rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]")  # GB2312's signs and first level


def undeclared_text(payload: bytes, guess: str) -> str:
    """zxing-cpp's `guess` stands unless the payload is Chinese."""
    chinese, unicode = _strictly(payload, "gb18030"), _strictly(payload, "utf-8")
    if not chinese or payload.isascii():
        return guess
    common = [bool(_COMMON.fullmatch(x.encode("gb18030"))) for x in _all("notAscii", chinese)]
    if unicode:
        is_accident = all(common) and (_all("plate", chinese) or _is_jumble(unicode))
        return chinese if is_accident else guess
    if guess == _strictly(payload, "shift_jis") and _is_japanese(guess, all(common)):
        return guess
    if len(_all("accentsInWord", guess)) == len(common) or common == [False]:
        return guess
    alphabet = CHINESE if 2 * sum(common) >= len(common) else ""
    return chinese if decode_text(payload, alphabet) == chinese else guess


def _all(pattern: str, text: str) -> list[str]:
    return re.findall(PATTERNS[pattern], text)


def _strictly(payload: bytes, encoding: str) -> str | None:
    try:
        return payload.decode(encoding)
    except UnicodeDecodeError:
        return None


def _is_japanese(text: str, is_common_chinese: bool) -> bool:
    """Full-width, as in a QR code's Kanji mode, or half-width and joined up as words are."""
    is_spelt = len(_all("joinedKana", text)) > is_common_chinese and not _all("strayKana", text)
    return is_spelt or not _all("kana", text)


def _is_jumble(text: str) -> bool:
    """Whether it has a rare letter alone, or two side by side that no language puts together."""
    marks = _all("notAscii", text)
    if len(marks) == 1:
        return not (_share_a_page(marks[0]) or _all("besideSmallLetter", text))
    return len(marks) <= LONGEST_ACCIDENT and any(
        _clash(first, second) and not _share_a_page(first + second)
        for first, second in itertools.pairwise(text)
        if first in marks and second in marks
    )


def _clash(first: str, second: str) -> bool:
    return (
        _script(first) != _script(second)
        or (first.islower() and second.isupper())
        or bool(_all("archaic", first + second))
    )


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def _share_a_page(text: str) -> bool:
    return any(len(text.encode(f"cp{page}", "ignore")) == len(text) for page in CODE_PAGES)
