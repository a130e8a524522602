"""The centre lines of digits and Latin letters, in the several forms that each may take.

A form is strokes between bars. A point is two digits, x and y, on a grid from 0 to 8 whose middle
row is the letter's waist. A tilde after it makes a rounded corner.
"""

import numpy as np

_RING = "40 80~ 88~ 08~ 00~ 40"
_BOWL = "08 00 80~ 84~ 04"
_SIXES = ("81 80~ 00~ 08~ 88~ 84~ 04", "60 04~ 08~ 88~ 83~ 13", "60 00~ 08~ 88~ 83~ 03")
_TURNED = str.maketrans("012345678", "876543210")
FORMS: dict[str, tuple[str, ...]] = {
    "0": (_RING, _RING, _RING, _RING, "50 00~ 08~ 88~ 82"),
    "1": ("40 48", "40 48", "22 50 58", "21 40 48|18 78", "12 40 48|08 88", "20 40 48|18 78"),
    "2": ("02 00~ 80~ 83~ 07 08 88", "02 00~ 80~ 84~ 05~ 08 88", "01 00~ 80~ 83~ 08 88"),
    "3": ("01 00~ 80~ 84~ 34|34 84~ 88~ 08~ 07", "00 80 33 83~ 88~ 08~ 07",
          "00 80~ 84~ 34 84~ 88~ 08"),
    "4": ("68 60 06 86", "68 60 50 05 06 86", "40 06 86|63 68", "00 05 85|60 68"),
    "5": ("80 00 04 03~ 83~ 88~ 08~ 07", "70 10 13 83~ 88~ 08", "80 00 03 83~ 88~ 08~ 06"),
    "6": _SIXES,
    "7": ("00 80 38", "01 00 80 81 38", "00 80 44~ 38", "00 80 81 28"),
    "8": ("44 04~ 00~ 80~ 84~ 44 04~ 08~ 88~ 84~ 44", "44 14~ 10~ 70~ 74~ 44 04~ 08~ 88~ 84~ 44"),
    "9": tuple(form.translate(_TURNED) for form in _SIXES),
    "A": ("08 40 88|16 76", "08 30 50 88|16 76", "08 40 88|16 76", "08 00~ 80~ 88|05 85"),
    "B": (f"{_BOWL} 84~ 88~ 08", f"{_BOWL} 84~ 88~ 08", "00 80~ 84~ 14 84~ 88~ 08|10 18"),
    "C": ("82 80~ 00~ 08~ 88~ 86", "81 80~ 00~ 08~ 88~ 87", "80 00~ 08~ 88"),
    "D": ("00 80~ 88~ 08 00", "00 80~ 88~ 08 00", "00 80~ 88~ 08|10 18"),
    "E": ("80 00 08 88|04 64", "80 00 08 88|04 54"),
    "F": ("80 00 08|04 64",),
    "G": ("82 80~ 00~ 08~ 88~ 84 44", "70 00~ 08~ 88 84 54", "81 80~ 00~ 08~ 88~ 85 55"),
    "H": ("00 08|80 88|04 84",),
    "I": ("40 48", "20 60|40 48|28 68", "10 70|40 48|18 78"),
    "J": ("80 88~ 08~ 06", "70 78~ 18", "20 80 88~ 08~ 06", "80 88~ 08~ 05"),
    "K": ("00 08|80 05|33 88", "00 08|80 24 88|04 24", "00 08|70 04 88"),
    "L": ("00 08 88",),
    "M": ("08 00 45 80 88", "08 00 44 80 88", "08 00 47 80 88", "08 00 43 80 88"),
    "N": ("08 00 88 80", "08 00|01 87|88 80"),
    "O": (_RING,),
    "P": (_BOWL, "08 00 80~ 85~ 05"),
    "Q": (f"{_RING}|45 88", f"{_RING}|56 88", "40 80~ 87~ 07~ 00~ 40|46 78"),
    "R": (f"{_BOWL}|44 88", f"{_BOWL}|44 84~ 88", f"{_BOWL}|54 88"),
    "S": ("81 80~ 00~ 04~ 84~ 88~ 08~ 07", "82 80~ 00~ 03~ 85~ 88~ 08~ 06",
          "70 00~ 04~ 84~ 88~ 18"),
    "T": ("00 80|40 48",),
    "U": ("00 08~ 88~ 80",),
    "V": ("00 48 80", "00 38 58 80", "00 03 48 83 80"),
    "W": ("00 28 42 68 80", "00 08 44 88 80", "00 18 43 78 80", "00 28 40 68 80"),
    "X": ("00 88|80 08",),
    "Y": ("00 44 80|44 48", "00 45 80|45 48"),
    "Z": ("00 80 08 88", "00 80 81 07 08 88"),
    "Æ": ("08 30 80|40 48 88|44 74|16 46",),
    "Ø": (f"{_RING}|80 08",),
    "Đ": ("10 80~ 88~ 18 10|04 44",),
}  # fmt: skip
_ALONG = np.linspace(0, 1, 7)[:, None]


def lines_of(form: str, radius: tuple[float, float], waist: float = 0.5) -> list[np.ndarray]:
    """Each stroke as points in the unit square. `radius` is a rounded corner's, across and down."""
    return [_line(stroke.split(), np.array(radius), waist) for stroke in form.split("|")]


def _line(words: list[str], radius: np.ndarray, waist: float) -> np.ndarray:
    points = np.array([(int(word[0]) / 8, int(word[1])) for word in words])
    points[:, 1] = np.interp(points[:, 1], (0, 4, 8), (0, waist, 1))

    def end_of_curve(corner: int, other: int) -> np.ndarray:
        step = points[other] - points[corner]
        reach = 1 / (np.hypot(*(step / radius)) + 1e-9)
        return points[corner] + step * min(reach, 0.5 if "~" in words[other] else 1)

    parts = []
    for index, point in enumerate(points):
        if "~" not in words[index]:
            parts.append(point[None])
            continue
        # A rational Bézier curve with this weight is a quarter of an ellipse.
        weights = np.hstack([(1 - _ALONG) ** 2, 2**0.5 * _ALONG * (1 - _ALONG), _ALONG**2])
        hull = end_of_curve(index, index - 1), point, end_of_curve(index, index + 1)
        parts.append(weights @ hull / weights.sum(axis=1, keepdims=True))
    return np.vstack(parts)
