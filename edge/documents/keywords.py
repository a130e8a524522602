"""Finding keywords in text that a camera has read."""

import re
import unicodedata
from collections.abc import Iterable

_SHORTEST_MISREAD, _SHORTEST_DROPPED = 4, 5  # keywords that may have one character so
_LATIN_FACTOR = 2  # a letter tells less than a Chinese character, so it takes more of them


def plain(text: str) -> str:
    """Letters and digits alone, so that spacing, punctuation, width and case do not count."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


class Keywords:
    def __init__(self, words: Iterable[str]) -> None:
        self._words = frozenset(words)
        self._near = {word: re.compile(x) for word in self._words if (x := _near_misses(word))}

    def find(self, line: str) -> set[str]:
        """A near miss does not count where it is another keyword's: 机动车行驶证 is one
        character from 机动车驾驶证."""
        line = rest = plain(line)
        exact = {word for word in self._words if word in line}
        for word in sorted(exact, key=len, reverse=True):
            rest = rest.replace(word, " ") if len(word) >= _SHORTEST_MISREAD else rest
        spans = [
            (found.span(), word)
            for word, pattern in self._near.items()
            if word not in exact and (found := pattern.search(rest))
        ]
        places = [span for span, _ in spans]
        return exact | {word for span, word in spans if places.count(span) == 1}


def _near_misses(word: str) -> str:
    length = len(word) / (_LATIN_FACTOR if word.isascii() else 1)
    if length < _SHORTEST_MISREAD:
        return ""
    anything = r"\w?" if length >= _SHORTEST_DROPPED else r"\w"
    return "|".join(word[:index] + anything + word[index + 1 :] for index in range(len(word)))
