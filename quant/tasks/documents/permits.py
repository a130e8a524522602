"""Permits, certificates and cards, drawn as much like the four kinds as real ones are.

The titles and labels are of the sort that such papers have. All that is filled in is invented.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from bitlens.quant.synthesis.backdrops import random_colour
from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.documents.layouts import CARD, COUNTRY, TINTS, certificate_paper
from bitlens.quant.tasks.documents.prose import chinese, date, digits, latin
from bitlens.quant.tasks.documents.sheet import BLACK, GOLD, RED, WHITE, Sheet


class Permit(NamedTuple):
    shape: str  # wall, holder (a card with a portrait) or slip (a card without)
    title: str
    labels: list[str]


def permits_in(table: str) -> list[Permit]:
    """Each line has a shape, a title and its labels, between spaces."""
    return [Permit(x, y, z) for x, y, *z in map(str.split, table.strip().splitlines())]


KNOWN_PERMITS = permits_in("""
wall 餐饮服务许可证 单位名称 法定代表人 地址 类别 备注 有效期限 发证机关
wall 食品经营许可证 经营者名称 社会信用代码 法定代表人 住所 经营场所 主体业态 有效期至 发证机关
wall 卫生许可证 单位名称 法定代表人 地址 许可项目 有效期限 发证机关
wall 开户许可证 核准号 编号 法定代表人 开户银行 账号 发证机关
wall 税务登记证 纳税人名称 法定代表人 地址 登记注册类型 经营范围 批准设立机关 发证税务机关
wall 组织机构代码证 代码 机构名称 机构类型 地址 有效期 颁发单位 登记号
wall 药品经营许可证 企业名称 统一社会信用代码 注册地址 法定代表人 经营范围 有效期至 发证机关
wall 建筑业企业资质证书 企业名称 营业执照注册号 法定代表人 注册资本 经济性质 有效期 发证机关
wall 社会团体法人登记证书 名称 统一社会信用代码 住所 法定代表人 注册资金 业务范围 登记机关
wall 道路运输经营许可证 业户名称 地址 经营范围 证件有效期 核发机关
wall 毕业证书 姓名 性别 出生日期 专业 学制 证书编号 校长
wall 机动车登记证书 机动车所有人 车辆类型 车辆识别代号 发动机号 使用性质 外廓尺寸 总质量 登记机关
wall 常住人口登记卡 姓名 性别 民族 出生日期 籍贯 住址 公民身份证件编号 登记日期
holder 社会保障卡 姓名 性别 民族 出生日期 社会保障号码 卡号 发卡日期
holder 居住证 姓名 性别 民族 出生 住址 公民身份号码 签发机关
holder 学生证 姓名 性别 民族 院系 学号 有效期限
holder 工作证 姓名 性别 单位 职务 编号
holder 往来港澳通行证 姓名 出生日期 性别 有效期限 签发机关 签发地点
holder 拖拉机驾驶证 证号 姓名 性别 国籍 住址 出生日期 初次领证日期 准驾机型 有效期限
holder 从业资格证 姓名 性别 国籍 住址 证号 准驾车型 从业资格类别 有效期限
holder 特种作业操作证 证号 姓名 性别 作业类别 初领日期 有效期限 签发机关
slip 道路运输证 业户名称 地址 车辆号牌 车辆类型 经营范围 核发机关 发证日期
slip 拖拉机行驶证 号牌号码 类型 所有人 住址 品牌型号 发动机号码 登记日期 发证日期
slip 机动车检验合格标志 号牌号码 车辆类型 检验有效期至 编号
slip 会员卡 姓名 卡号 有效期限 服务电话
slip 停车证 号牌号码 所有人 车位 有效期限 发证日期
""")


def draw_permit(
    rng: Random, typefaces: Typefaces, permits: Sequence[Permit] = KNOWN_PERMITS
) -> Sheet:
    permit = rng.choice(permits)
    return (_for_a_wall if permit.shape == "wall" else _for_a_wallet)(rng, typefaces, permit)


def _value(rng: Random, label: str, most: int) -> str:
    if "期" in label:
        return date(rng)
    return "00" + digits(rng, 4, 14) if label[-1] in "号码" else chinese(rng, 1, most)


def _for_a_wall(rng: Random, typefaces: Typefaces, permit: Permit) -> Sheet:
    upright, colour = rng.random() < 0.4, random_colour(rng)
    if rng.random() < 0.5:
        sheet = certificate_paper(rng, typefaces, upright)
    else:
        size = (760, 1075) if upright else (1075, 760)
        sheet = Sheet(rng, typefaces, *size, [rng.choice((WHITE, *TINTS))] * 3 + [WHITE])
        sheet.waves(colour)
        border = rng.choice((colour, tuple(0.75 * x for x in rng.choice(TINTS))))
        sheet.rule((0.025, 0.035, 0.975, 0.965), border, rng.choice((2, 6, 14, 24)))
    em, top = rng.uniform(19, 29) / sheet.size[1], 0.15
    if rng.random() < 0.5:
        sheet.emblem(0.5, 0.12, 2.7 * em, rng.choice((RED, RED, colour)), GOLD)
        top = 0.26
    half = min(0.38, len(permit.title) * rng.uniform(0.035, 0.055) * (1.3 if upright else 1))
    ink = rng.choice((BLACK, BLACK, GOLD, RED))
    sheet.write(0.5 - half, top, permit.title, rng.uniform(2.2, 3.3) * em, ink, 0.5 + half)
    if rng.random() < 0.3:
        sheet.write(0.44, top + 0.075, "(副本)", 1.2 * em)
    *labels, issuer = permit.labels
    columns, is_blank, is_ruled = 1 if upright else rng.choice((1, 2)), *_lots(rng, 0.15, 0.3)
    rows, left = -(-len(labels) // columns), rng.uniform(0.07, 0.15)
    pitch = min(2.4 * em, (0.62 - top) / rows)
    for index, label in enumerate(labels):
        x, y = left + 0.45 * (index // rows), top + 0.16 + pitch * (index % rows)
        until = x + max(5, len(label)) * em * sheet.size[1] / sheet.size[0]
        sheet.write(x, y, label, em, until=until)
        if not is_blank:
            value = _value(rng, label, 14 // columns)[: 20 // columns]
            sheet.write(until + 0.02, y, value, 0.9 * em, face=sheet.other_face)
        if is_ruled:
            sheet.rule((until, y + 0.7 * em, x + 0.75 / columns, y + 0.7 * em))
    sheet.write(0.55, 0.81, issuer, 1.1 * em)
    sheet.write(0.64, 0.88, date(rng, "{}年{}月{}日"), em)
    if rng.random() < 0.85:
        sheet.round_seal(0.78, 0.82, 2.7 * em)
    if rng.random() < 0.4:
        sheet.modules((0.12, 0.79, 0.24 if upright else 0.2, 0.88 if upright else 0.9), 29, 29)
    return sheet


def _for_a_wallet(rng: Random, typefaces: Typefaces, permit: Permit) -> Sheet:
    tints = rng.sample(TINTS, 2)
    sheet = Sheet(rng, typefaces, *rng.choice((CARD, (660, 450))), [tints[0], *tints])
    sheet.waves(colour := random_colour(rng))
    is_national, has_band, has_edge, is_glossed, is_ruled = _lots(rng, 0.4, 0.2, 0.3, 0.25, 0.3)
    if has_band:
        sheet.rule((0, 0, 1, 0.17), tuple(140 + 0.45 * x for x in colour), -1)
    if has_edge:
        sheet.rule((0.012, 0.018, 0.988, 0.982), colour, rng.randint(1, 7))
    if rng.random() < 0.3:
        sheet.emblem(0.08, 0.11, 0.08, rng.choice((RED, colour)), GOLD)
    title = COUNTRY * is_national + permit.title
    half = min(0.34, len(title) * rng.uniform(0.026, 0.04))
    ink = rng.choice((BLACK, BLACK, RED))
    sheet.write(0.5 - half, 0.095, title, rng.uniform(0.065, 0.09), ink, 0.5 + half)
    left, right = 0.05, 0.95
    if permit.shape == "holder":
        x, y = rng.choice((0.04, 0.7, 0.7)), rng.uniform(0.2, 0.42)
        sheet.portrait((x, y, x + 0.26, y + 0.5), rng.choice((None, WHITE, RED, (220, 150, 60))))
        left, right = (0.33, 0.95) if x < 0.5 else (0.05, 0.68)
    pitch = min(0.14, 0.74 / len(permit.labels))
    ink = rng.choice((BLACK, BLACK, (170, 115, 55)))
    for row, label in enumerate(permit.labels):
        y, until = 0.24 + pitch * row, left + 0.031 * max(3, len(label))
        sheet.write(left, y, label, 0.047, ink, until)
        sheet.write(until + 0.025, y, _value(rng, label, 8)[:14], 0.052, face=sheet.other_face)
        if is_glossed:
            sheet.write(left, y + 0.04, latin(rng, 1, 2)[:14], 0.027, ink)
        if is_ruled:
            sheet.rule((until, y + 0.04, right, y + 0.04), (130, 130, 120))
    if (lot := rng.random()) < 0.3:
        sheet.round_seal(rng.uniform(0.55, 0.85), 0.76, 0.16)
    elif lot < 0.6 and permit.shape == "slip":
        sheet.square_seal((0.71, 0.6, 0.945, 0.94))
    return sheet


def _lots(rng: Random, *chances: float) -> list[bool]:
    return [rng.random() < chance for chance in chances]
