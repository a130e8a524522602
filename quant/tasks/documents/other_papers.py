"""Hard negatives: cards and papers that are none of the four kinds, some with their words."""

from random import Random

from bitlens.quant.synthesis.backdrops import random_colour
from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.documents.layouts import CARD, certificate_paper
from bitlens.quant.tasks.documents.permits import draw_permit
from bitlens.quant.tasks.documents.prose import chinese, date, digits, latin, phrase
from bitlens.quant.tasks.documents.sheet import BLACK, GOLD, RED, WHITE, Colour, Sheet

_SHARED_LABELS = (
    "姓名 性别 民族 出生日期 住址 名称 类型 有效期限 签发机关 法定代表人 注册资本 成立日期 "
    "档案编号 证号 国籍 车辆类型 所有人 发动机号码 发证日期 统一社会信用代码 经营范围"
).split()


def _label(rng: Random, foreign: bool = False) -> str:
    if foreign:
        return latin(rng, 1, 2)
    return rng.choice(_SHARED_LABELS) if rng.random() < 0.35 else chinese(rng, 2, 5)


def _value(rng: Random, foreign: bool = False) -> str:
    words = latin(rng, 1, 3) if foreign else chinese(rng, 2, 9)
    return rng.choice((words, words, digits(rng, 3, 12), date(rng, "{}.{}.{}")))


def _pale(rng: Random) -> Colour:
    return tuple(180 + level * 0.29 for level in random_colour(rng))


def bank_card(rng: Random, typefaces: Typefaces) -> Sheet:
    sheet = Sheet(rng, typefaces, *CARD, [random_colour(rng) for _ in range(rng.randint(1, 3))])
    ink = WHITE if sheet.image.mean() < 150 else BLACK
    sheet.emblem(0.09, 0.13, 0.07, random_colour(rng), WHITE)
    sheet.write(0.16, 0.13, chinese(rng, 2, 4) + "银行", 0.09, ink)
    sheet.rule((0.1, 0.33, 0.23, 0.5), GOLD, -1)
    sheet.write(0.09, 0.61, " ".join("0" + digits(rng, 3) for _ in range(4)), 0.11, ink)
    sheet.write(0.09, 0.86, latin(rng, 2), 0.06, ink)
    sheet.write(0.42, 0.75, digits(rng, 2) + "/" + digits(rng, 2), 0.06, ink)
    for left in (0.77, 0.83, 0.89):
        sheet.rule((left, 0.75, left + 0.06, 0.93), random_colour(rng), -1)
    return sheet


def business_card(rng: Random, typefaces: Typefaces) -> Sheet:
    sheet, x = Sheet(rng, typefaces, 690, 414, [_pale(rng)]), rng.uniform(0.06, 0.45)
    sheet.emblem(rng.choice((0.12, 0.86)), rng.uniform(0.15, 0.5), 0.1, random_colour(rng), WHITE)
    sheet.write(x, rng.uniform(0.15, 0.35), chinese(rng, 2, 6), 0.12, random_colour(rng))
    for row in range(rng.randint(2, 5)):
        sheet.write(x, 0.52 + 0.085 * row, chinese(rng, 2) + ":" + _value(rng), 0.052)
    if rng.random() < 0.5:
        sheet.rule((0, 0.93, 1, 1), random_colour(rng), -1)
    return sheet


def other_pass(rng: Random, typefaces: Typefaces) -> Sheet:
    """A staff card, a passport's page or another country's card."""
    sheet, foreign = (
        Sheet(rng, typefaces, *CARD, [_pale(rng) for _ in range(3)]),
        rng.random() < 0.5,
    )
    sheet.waves(random_colour(rng))
    if rng.random() < 0.4:
        sheet.rule((0, 0, 1, rng.uniform(0.14, 0.22)), random_colour(rng), -1)
    title = latin(rng, 2, 4) if foreign else chinese(rng, 4, 12)
    sheet.write(
        rng.uniform(0.1, 0.3),
        0.1,
        title,
        rng.uniform(0.06, 0.1),
        rng.choice((BLACK, RED, random_colour(rng))),
    )
    left, top = rng.choice((0.04, 0.04, 0.04, 0.7)), rng.uniform(0.2, 0.35)
    if rng.random() < 0.85:
        sheet.portrait((left, top, left + 0.26, top + 0.52), rng.choice((None, WHITE, _pale(rng))))
    x, pitch, colour = 0.34 if left < 0.5 else 0.05, rng.uniform(0.08, 0.13), random_colour(rng)
    for row in range(rng.randint(3, int(0.58 / pitch))):
        y = 0.27 + pitch * row
        sheet.write(x, y, _label(rng, foreign), 0.04, colour if sum(colour) < 400 else BLACK)
        sheet.write(x + 0.22, y, _value(rng, foreign)[:9], 0.055, face=sheet.other_face)
    if rng.random() < 0.4:
        sheet.write(0.04, 0.92, (latin(rng, 3).upper() + "<" * 30)[:30], 0.065, until=0.96)
    if rng.random() < 0.3:
        sheet.rule((0.8 - left, 0.4, 0.92 - left, 0.56), GOLD, -1)
    if rng.random() < 0.2:
        sheet.round_seal(rng.uniform(0.3, 0.8), 0.72, 0.17)
    return sheet


def form(rng: Random, typefaces: Typefaces) -> Sheet:
    """A ruled table on a page, or an invoice with a seal."""
    size = rng.choice(((760, 1075), (760, 1075), (1000, 600), CARD))
    sheet = Sheet(rng, typefaces, *size, [rng.choice((WHITE, WHITE, _pale(rng)))])
    em, colour = (
        rng.uniform(15, 24) / size[1],
        rng.choice((BLACK, BLACK, (50, 80, 140), (120, 60, 30))),
    )
    sheet.write(0.3, 0.07, chinese(rng, 4, 9), 1.7 * em, colour)
    y = 0.15
    while (bottom := y + em * rng.choice((1.7, 2, 2, 4))) < 0.94:
        cells = rng.choice((2, 2, 4, 4, 6))
        for cell in range(cells):
            x = 0.06 + 0.88 * cell / cells
            sheet.rule((x, y, x + 0.88 / cells, bottom), colour)
            if cell % 2 == 0 or rng.random() < 0.6:
                text = (_value if cell % 2 else _label)(rng)[
                    : int(0.8 * size[0] / cells / em / size[1])
                ]
                sheet.write(x + 0.01, (y + bottom) / 2, text, em, BLACK if cell % 2 else colour)
        y = bottom
    if rng.random() < 0.4:
        sheet.round_seal(rng.choice((0.5, 0.8)), rng.choice((0.1, 0.85)), 60 / size[1])
    return sheet


def receipt(rng: Random, typefaces: Typefaces) -> Sheet:
    sheet = Sheet(rng, typefaces, 420, rng.randint(600, 950), [WHITE])
    em, foreign = 20 / sheet.size[1], rng.random() < 0.4
    sheet.write(0.25, 2 * em, _label(rng, foreign), 1.4 * em)
    for row in range(3, int(0.85 / em / 1.4)):
        if rng.random() < 0.85:
            sheet.write(0.06, 1.4 * em * row, _value(rng, foreign)[:10], em)
            sheet.write(0.72, 1.4 * em * row, digits(rng, 1, 3) + "." + digits(rng, 2), em)
    sheet.modules((0.2, 0.9, 0.8, 0.96), 80, 1)
    return sheet


def prose_page(rng: Random, typefaces: Typefaces) -> Sheet:
    """A letter, a poster or a screen."""
    ground = rng.choice((WHITE, WHITE, _pale(rng), random_colour(rng)))
    sheet = Sheet(rng, typefaces, *rng.choice(((760, 1075), (900, 640), (480, 900))), [ground])
    ink, y, foreign = WHITE if sheet.image.mean() < 130 else BLACK, 0.07, rng.random() < 0.3
    body, pitch = rng.uniform(14, 28), rng.uniform(1.25, 2)
    while y < 0.93:
        pixels = body * rng.choice((1, 1, 1, 1, 1, 1.5, 2.2))
        text = "".join(latin(rng, 2) + " " if foreign else phrase(rng) for _ in range(20))
        count = int(
            sheet.size[0] / pixels * rng.choice((0.85, 0.85, rng.uniform(0.1, 0.8))) * (1 + foreign)
        )
        em = pixels / sheet.size[1]
        sheet.write(0.07, y + em / 2, text[: max(2, count)].strip(), em, ink)
        y += em * pitch * rng.choice((1, 1, 1, 1, 2, 4))
    return sheet


def certificate(rng: Random, typefaces: Typefaces) -> Sheet:
    """An award or a permit."""
    sheet = certificate_paper(rng, typefaces, rng.random() < 0.4)
    em = 24 / sheet.size[1]
    sheet.write(0.28, 0.2, chinese(rng, 2, 8), 2.4 * em, rng.choice((RED, BLACK, GOLD)), 0.72)
    for row in range(rng.randint(2, 6)):
        sheet.write(0.15, 0.38 + 2.3 * em * row, _label(rng) + ":" + chinese(rng, 4, 16), em)
    sheet.round_seal(0.74, 0.8, 2.6 * em)
    return sheet


OTHER_PAPERS = (
    bank_card, business_card, other_pass, other_pass, other_pass, form, form, receipt, prose_page,
    prose_page, certificate, *[draw_permit] * 9,
)  # fmt: skip
