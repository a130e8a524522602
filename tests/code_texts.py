"""Texts that barcodes hold without naming their encoding, for both scanners' tests."""

import numpy as np
import zxingcpp

_BY_ENCODING = {
    "gbk": "东门停车场 月租卡 0042|东门|张三|李|一楼|3号楼|预 0042|京A12345|鲁B12345|豫A12345|"
    "学校|学习|小学|朱镕基|B座A区|维生素C片|http://a.cn/?n=张三&p=京A12345",
    "shift_jis": "東京|駐車場|こんにちは|価格100円|ﾃｽﾄ|ｶﾌﾞｼｷｶﾞｲｼｬ|ﾃﾞｻﾞｲﾝQR|ｺｰﾋｰ|山田ﾀﾛｳ",
    "latin-1": "Größe|José Müller|25°C|£5|5µm|Conceição|CONCEIÇÃO|äöüß|«été»",
    "utf-8": "东门|café|m³|£5|«да»|Привет|Łódź|5μΩ|שלום|Հայ|nǚér|Bakı şəhəri|🚗|"
    "10 мкФ|мм|Уж|Тел|дѣло|Үй|και|Ωμ|çà",
}
TEXTS = [(x, encoding) for encoding, texts in _BY_ENCODING.items() for x in texts.split("|")]


def symbol(payload, family=zxingcpp.QRCode, eci=0):
    return np.array(zxingcpp.create_barcode(payload, family, eci=eci).to_image(scale=3))
