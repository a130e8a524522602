"""Reading doubtful characters as the words that are expected."""

from collections.abc import Iterable

import numpy as np

# A word may be this many nats less likely than the best guesses, for each character past a length
# that would fit anywhere. Tuned on generated thumbnails, against look-alikes with the wrong words.
_ALLOWANCE, _FREE_LENGTH = 4.0, 1.7
_BEYOND_DOUBT = 0.99


class Lexicon:
    def __init__(self, words: Iterable[str], alphabet: str) -> None:
        spelt = (np.array([alphabet.find(symbol) for symbol in word]) for word in words)
        self._words = sorted((x for x in spelt if len(x) > 1 and x.min() >= 0), key=len)[::-1]

    def prefer(self, chances: np.ndarray, sure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each character's chances: its symbol, and how sure that is."""
        symbols, sure = chances.argmax(axis=1), sure.copy()
        if sure.min() > _BEYOND_DOUBT:
            return symbols, sure
        peaks, fits = chances.max(axis=1), []
        for word in (word for word in self._words if len(word) <= len(symbols)):
            places = np.arange(len(symbols) - len(word) + 1)[:, None] + np.arange(len(word))
            costs = -np.log(chances[places, word] / peaks[places] + 1e-20).sum(axis=1)
            if (gain := _ALLOWANCE * (len(word) - _FREE_LENGTH) - costs.min()) > 0:
                fits.append((gain, places[costs.argmin()], word))
        is_free = np.ones(len(symbols), bool)
        for _, place, word in sorted(fits, key=lambda fit: -fit[0]):
            if is_free[place].all():
                symbols[place], is_free[place] = word, False
                sure[place] = np.maximum(sure[place], 0.85)
        return symbols, sure
