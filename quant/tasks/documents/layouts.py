"""Rough likenesses of the four kinds of document.

All text is invented, every number is invalid, portraits are cartoons, and nothing imitates a
security feature. `words` gives each printed label, so that a look-alike can have the wrong ones.
"""

import string
from collections.abc import Callable
from random import Random

from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.documents.prose import chinese, date, digits, latin, some
from bitlens.quant.tasks.documents.sheet import BLACK, GOLD, RED, WHITE, Colour, Sheet

Words = Callable[[str], str]
Layout = Callable[[Random, Typefaces, Words], Sheet]
CARD = (680, 430)
_BLUE, _PINK, _PALE = (245, 228, 205), (228, 220, 242), (240, 240, 236)
_GREEN, _CREAM = (205, 232, 205), (208, 238, 246)
TINTS: tuple[Colour, ...] = (_BLUE, _PINK, _PALE, _GREEN, _CREAM)
_LABEL_BLUE = (170, 115, 55)
COUNTRY = "中华人民共和国"
# A field's place, its label, where the label ends, and its value's pattern for `_invented`.
Field = tuple[float, float, str, float, str]


def _invented(rng: Random, pattern: str) -> str:
    """`id` starts with 00, which no region has, and `code` holds an I, which no real one may."""
    if pattern.isdigit():
        return chinese(rng, (int(pattern) + 1) // 2, int(pattern))
    return {
        "id": lambda: "00" + digits(rng, 16),
        "code": lambda: "I" + some(rng, string.ascii_uppercase + string.digits * 3, 8, 16),
        "date": lambda: date(rng, "{}-{:02}-{:02}"),
        "long date": lambda: date(rng, "{}年{}月{}日"),
        "period": lambda: "-".join(date(rng, "{}.{:02}.{:02}") for _ in range(2)),
        "number": lambda: digits(rng, 1, 4) + rng.choice(("kg", "mm", "人", "")),
        "plate": lambda: chinese(rng, 1) + "I" + digits(rng, 5),
    }[pattern]()


def _fill(
    sheet: Sheet,
    words: Words,
    fields: list[Field],
    sizes: tuple[float, float],
    colour: Colour = BLACK,
    glossed: bool = False,
) -> None:
    rng, blanked = sheet.rng, sheet.rng.choice((0, 0, 0, 0.3, 0.8))
    for x, y, label, until, value in fields:
        sheet.write(x, y, words(label), sizes[0], colour, until)
        if glossed:
            sheet.write(x, y + rng.uniform(0.035, 0.046), latin(rng, 1, 2)[:14], 0.027, colour)
        if rng.random() >= blanked:  # specimens and redacted copies lack values
            text = _invented(rng, value)
            sheet.write(until + 0.028, y + 0.01 * glossed, text, sizes[1], face=sheet.other_face)


def _id_card(rng: Random, typefaces: Typefaces) -> Sheet:
    sheet = Sheet(rng, typefaces, *CARD, [_BLUE, _BLUE, _PINK, _PALE])
    sheet.waves(rng.choice((_LABEL_BLUE, (160, 120, 200))))
    return sheet


def id_front(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    sheet = _id_card(rng, typefaces)
    sheet.portrait((0.63, 0.12, 0.93, 0.73), rng.choice((None, None, None, WHITE)))
    colour = rng.choice((_LABEL_BLUE, _LABEL_BLUE, (90, 70, 50)))
    fields = [
        (0.07, 0.16, "姓名", 0.16, "3"), (0.07, 0.29, "性别", 0.16, "1"),
        (0.29, 0.29, "民族", 0.38, "1"), (0.07, 0.54, "住址", 0.16, "11"),
        (0.07, 0.86, "公民身份号码", 0.3, "id"),
    ]  # fmt: skip
    _fill(sheet, words, fields, (0.047, 0.062), colour)
    sheet.write(0.07, 0.415, words("出生"), 0.047, colour, 0.16)
    for x, count, unit in ((0.19, 4, "年"), (0.34, 2, "月"), (0.44, 2, "日")):
        sheet.write(x, 0.415, digits(rng, count), 0.058, face=sheet.other_face)
        sheet.write(x + 0.012 + 0.022 * count, 0.415, words(unit), 0.047, colour)
    for row in range(rng.randint(0, 2)):
        sheet.write(0.19, 0.62 + 0.08 * row, chinese(rng, 2, 10), 0.06, face=sheet.other_face)
    return sheet


def id_back(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    sheet = _id_card(rng, typefaces)
    sheet.emblem(0.145, 0.23, 0.145, RED, rng.choice((_PINK, _PINK, GOLD)))
    sheet.write(0.33, 0.17, words(COUNTRY), 0.105, until=0.87, face=sheet.other_face)
    sheet.write(0.28, 0.37, words("居民身份证"), 0.17, until=0.92, face=sheet.other_face)
    fields = [(0.23, 0.74, "签发机关", 0.375, "11"), (0.23, 0.86, "有效期限", 0.375, "period")]
    _fill(sheet, words, fields, (0.055, 0.056))
    return sheet


def _licence(rng: Random, typefaces: Typefaces, tint: Colour, fields: list[Field]) -> Sheet:
    other = rng.choice((_GREEN, _BLUE, _PALE, _CREAM, _PINK))
    sheet = Sheet(rng, typefaces, 660, 450, [tint, tint, tint, _PALE, other, other])
    sheet.waves(rng.choice(((90, 150, 60), _LABEL_BLUE)))
    if rng.random() < 0.6:
        edge = rng.choice(((150, 175, 130), (185, 160, 120), (90, 90, 90)))
        sheet.rule((0.012, 0.018, 0.988, 0.982), edge, rng.randint(1, 7))
    if rng.random() < 0.8:
        ends = 0.7 if len(fields) == 9 else 0.96  # short of a portrait
        for _, y, _, until, _ in fields:
            sheet.rule((until, y + 0.052, ends if y > 0.5 else 0.96, y + 0.052), (130, 130, 120))
    return sheet


def _main_page(
    sheet: Sheet, words: Words, title: str, fields: list[Field], seal_top: float
) -> Sheet:
    sheet.write(0.17, 0.085, words(COUNTRY + title), 0.07, until=0.83)
    sheet.write(0.2, sheet.rng.uniform(0.138, 0.155), latin(sheet.rng, 8)[:46], 0.04)
    sheet.square_seal((0.045, seal_top, 0.28, seal_top + 0.34))
    _fill(sheet, words, fields, (0.041, 0.056), glossed=True)
    return sheet


def driving_licence(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    fields = [
        (0.29, 0.215, "证号", 0.35, "id"), (0.04, 0.3, "姓名", 0.1, "3"),
        (0.47, 0.3, "性别", 0.53, "1"), (0.68, 0.3, "国籍", 0.74, "2"),
        (0.04, 0.41, "住址", 0.1, "18"), (0.3, 0.58, "出生日期", 0.42, "date"),
        (0.3, 0.69, "初次领证日期", 0.47, "date"), (0.3, 0.8, "准驾车型", 0.42, "1"),
        (0.06, 0.925, "有效期限", 0.18, "period"),
    ]  # fmt: skip
    sheet = _licence(rng, typefaces, _GREEN, fields)
    sheet.portrait((0.72, 0.48, 0.96, 0.95), rng.choice((WHITE, WHITE, RED, (220, 150, 60))))
    return _main_page(sheet, words, "机动车驾驶证", fields, 0.53)


def driving_second_page(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    fields = [
        (0.27, 0.2, "证号", 0.34, "id"), (0.05, 0.31, "姓名", 0.12, "3"),
        (0.47, 0.31, "档案编号", 0.6, "code"), (0.05, 0.43, "记录", 0.12, "16"),
    ]  # fmt: skip
    sheet = _licence(rng, typefaces, _GREEN, fields)
    sheet.write(0.13, 0.09, words(COUNTRY + "机动车驾驶证副页"), 0.066, until=0.87)
    _fill(sheet, words, fields, (0.046, 0.055))
    for y in (0.6, 0.71, 0.82, 0.93):
        sheet.rule((0.05, y, 0.95, y), (110, 110, 100))
    if rng.random() < 0.5:
        sheet.write(0.06, 0.55, chinese(rng, 4, 18), 0.052, face=sheet.other_face)
    if rng.random() < 0.6:
        sheet.modules((0.55, 0.82, 0.94, 0.93), 90, 1)
    return sheet


def vehicle_licence(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    fields = [
        (0.04, 0.23, "号牌号码", 0.16, "plate"), (0.43, 0.23, "车辆类型", 0.55, "6"),
        (0.04, 0.33, "所有人", 0.16, "9"), (0.04, 0.43, "住址", 0.16, "18"),
        (0.04, 0.53, "使用性质", 0.16, "3"), (0.36, 0.53, "品牌型号", 0.48, "code"),
        (0.3, 0.64, "车辆识别代号", 0.47, "code"), (0.3, 0.755, "发动机号码", 0.45, "code"),
        (0.3, 0.87, "注册日期", 0.42, "number"), (0.64, 0.87, "发证日期", 0.755, "date"),
    ]  # fmt: skip
    return _main_page(_licence(rng, typefaces, _BLUE, fields), words, "机动车行驶证", fields, 0.61)


def vehicle_second_page(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    fields = [
        (0.04, 0.1, "号牌号码", 0.18, "plate"), (0.5, 0.1, "档案编号", 0.64, "code"),
        (0.04, 0.22, "核定载人数", 0.21, "number"), (0.52, 0.22, "总质量", 0.68, "number"),
        (0.04, 0.34, "整备质量", 0.21, "number"), (0.52, 0.34, "核定载质量", 0.68, "number"),
        (0.04, 0.46, "外廓尺寸", 0.21, "code"), (0.04, 0.58, "备注", 0.16, "12"),
        (0.04, 0.8, "检验记录", 0.18, "5"), (0.12, 0.69, "检验有效期至", 0.38, "long date"),
    ]  # fmt: skip
    sheet = _licence(rng, typefaces, _BLUE, fields)
    _fill(sheet, words, fields, (0.047, 0.053))
    sheet.modules((0.52, 0.82, 0.95, 0.94), 90, 1)
    return sheet


def certificate_paper(rng: Random, typefaces: Typefaces, upright: bool) -> Sheet:
    size = (760, 1075) if upright else (1075, 760)
    sheet = Sheet(rng, typefaces, *size, [_CREAM, _CREAM, _CREAM, rng.choice((_PALE, _GREEN))])
    sheet.waves(GOLD)
    colour = rng.choice((GOLD, GOLD, (110, 140, 150), (150, 180, 170), (80, 80, 90)))
    for inset in rng.sample((0.02, 0.035, 0.045, 0.055), rng.randint(0, 3)):
        sheet.rule((inset, inset + 0.02, 1 - inset, 1 - inset), colour, rng.choice((1, 2, 5, 14)))
    return sheet


def business_licence(rng: Random, typefaces: Typefaces, words: Words) -> Sheet:
    upright = rng.random() < 0.5
    sheet, em = certificate_paper(rng, typefaces, upright), 0.0175 if upright else 0.024
    sheet.emblem(0.5, 0.12, 3.3 * em, RED, GOLD)
    half, title_colour = 0.25 if upright else 0.17, rng.choice((GOLD, BLACK, BLACK, (40, 90, 130)))
    sheet.write(0.5 - half, 0.26, words("营业执照"), 3.9 * em, title_colour, 0.5 + half)
    if rng.random() < 0.6:
        sheet.write(0.44, 0.335, words("(副本)"), 1.4 * em)
    labels = ["名称", "类型", "法定代表人", "经营范围", "注册资本", "成立日期", "营业期限", "住所"]
    values = dict(
        zip(labels, ("14", "8", "3", "22", "6", "long date", "long date", "14"), strict=True)
    )
    if upright:
        labels.append(labels.pop(3))
        fields = [(0.14, 0.42 + 0.033 * i, x, 0.3, values[x]) for i, x in enumerate(labels)]
        fields += [(0.4, 0.375, "统一社会信用代码", 0.6, "code")]
        sheet.modules((0.14, 0.77, 0.27, 0.862), 29, 29)
    else:
        places = [(x, 0.43 + 0.055 * row) for x in (0.08, 0.58) for row in range(4)]
        fields = [(x, y, z, x + 0.11, values[z]) for (x, y), z in zip(places, labels, strict=True)]
        sheet.write(0.08, 0.22, words("统一社会信用代码"), 1.1 * em)
        sheet.write(0.08, 0.265, _invented(rng, "code"), em, face=sheet.other_face)
        sheet.modules((0.77, 0.2, 0.85, 0.313), 29, 29)
    _fill(sheet, words, fields, (em, 0.9 * em))
    for row in range(rng.choice((0, 1, 2, 3) if upright else (0, 2, 4, 8))):
        x, y = (0.33, 0.675) if upright else (0.218, 0.625)
        sheet.write(x, y + 1.2 * em * row, chinese(rng, 20, 22), 0.8 * em, face=sheet.other_face)
    sheet.write(0.56, 0.8, words("登记机关"), 1.25 * em, until=0.71)
    sheet.write(0.66, 0.875, _invented(rng, "long date"), em)
    if rng.random() < 0.85:
        sheet.round_seal(0.78, 0.81, 3.6 * em)
    return sheet


# Each page's kind. The picture network's class i + 1 is page i, and class 0 is anything else.
PAGES: dict[Layout, str] = {
    id_front: "id_card",
    id_back: "id_card",
    driving_licence: "driving_licence",
    driving_second_page: "driving_licence",
    vehicle_licence: "vehicle_licence",
    vehicle_second_page: "vehicle_licence",
    business_licence: "business_licence",
}
