"""Agreeing on a plate's text and kind across frames."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.region import UNKNOWN_KIND
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.plates.tracking.glimpse import Glimpse

RECENT_VOTES, MAJORITY = 12, 0.8
_MOST_TEXTS = 50  # a parked car with a dirty plate would otherwise gather misreads for ever
_MUCH_NEARER = 1.25


@dataclass(frozen=True)
class Quorum:
    """How many distinct frames must give one text, and how good each read must be."""

    reads: int = 3
    confidence: float = SURE
    width: float = 0  # pixels


@dataclass
class _Support:
    weight: float = 0.0
    is_sure: bool = False
    widest: float = 0.0
    kinds: Counter[str] = field(default_factory=Counter)


class Votes:
    """A text is always one that frames really gave, never a blend of several.

    Once agreed, it stays: something that covers a part of the plate can make every later frame
    give the same wrong text. Only a much nearer view, or a longer text that holds it, replaces it.
    """

    def __init__(self, quorum: Quorum) -> None:
        self._quorum = quorum
        self._recent: deque[Glimpse] = deque(maxlen=RECENT_VOTES)
        self._support: dict[str, _Support] = {}
        self.count = 0  # of distinct frames
        self.text = ""  # the agreed one, or else the one with most votes
        self.is_settled = False
        self.agreed: Plate | None = None  # while the newest frames bear the settled text out

    @property
    def sure_texts(self) -> list[str]:
        """Every text that even one frame was sure of."""
        return [text for text, support in self._support.items() if support.is_sure]

    @property
    def kind(self) -> str:
        """The commonest that is known. Colour is often lost at a distance or in glare."""
        kinds = self._support[self.text].kinds
        return kinds.most_common(1)[0][0] if kinds else UNKNOWN_KIND

    @property
    def is_kind_sure(self) -> bool:
        kinds = self._support[self.text].kinds
        return kinds[self.kind] >= max(self._quorum.reads, MAJORITY * kinds.total())

    def add(self, glimpse: Glimpse) -> None:
        if all(vote.checksum != glimpse.checksum for vote in self._recent):
            self._count(glimpse)
        text, good = glimpse.plate.text, self._good_reads(glimpse.plate.text)
        if good and (not self.is_settled or self._overrules(text)):
            self.text, self.is_settled = text, True
        elif not self.is_settled:
            self.text = max(self._support, key=lambda text: self._support[text].weight)
        self.agreed = replace(good[-1], kind=self.kind) if good and text == self.text else None

    def forget_recent(self) -> None:
        """After a break, the text has to be borne out afresh."""
        self._recent.clear()
        self.agreed = None

    def _count(self, glimpse: Glimpse) -> None:
        plate = glimpse.plate
        if plate.text not in self._support and len(self._support) >= _MOST_TEXTS:
            others = [text for text in self._support if text != self.text]
            del self._support[min(others, key=lambda text: self._support[text].weight)]
        support = self._support.setdefault(plate.text, _Support())
        support.weight += plate.confidence
        if plate.confidence >= self._quorum.confidence:
            support.is_sure, support.widest = True, max(support.widest, glimpse.width)
        if plate.kind != UNKNOWN_KIND:
            support.kinds[plate.kind] += 1
        self._recent.append(glimpse)
        self.count += 1

    def _good_reads(self, text: str) -> list[Plate]:
        """The recent ones of this text, if there are enough and few frames say otherwise."""
        quorum, votes = self._quorum, [x for x in self._recent if x.plate.text == text]
        good = [
            x.plate
            for x in votes
            if x.plate.confidence >= quorum.confidence and x.width >= quorum.width
        ]
        weight, total = (sum(x.plate.confidence for x in each) for each in (votes, self._recent))
        return good if len(good) >= quorum.reads and weight >= MAJORITY * total else []

    def _overrules(self, text: str) -> bool:
        old, new = self._support[self.text], self._support[text]
        return self.text in text or new.widest > _MUCH_NEARER * old.widest
