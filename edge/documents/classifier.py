"""The document pipeline (Zeng, Li, Zhao and Du, 2023): the picture suggests, and words confirm."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from bitlens.edge.documents.keywords import Keywords
from bitlens.edge.documents.perusal import Perusal
from bitlens.edge.documents.picture import PictureScorer, Suggestion
from bitlens.edge.documents.rules import DEFAULT_RULES, Rule, keywords_of, load_rules
from bitlens.edge.documents.settings import DocumentSettings
from bitlens.edge.documents.text import TextReader
from bitlens.edge.errors import InputError
from bitlens.edge.geometry import Corners
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.edge.sources.images import ImageLike, load_image, on_every_page

TASK = "documents"
MODES = ("picture", "strong", "weak", "picture+strong", "picture+weak")
DEFAULT_MODE = MODES[-1]
WHOLE_PIXELS = 1_000_000  # at which text is sought where no document was suggested


@dataclass(frozen=True)
class Document:
    """One kind of document that a picture shows."""

    kind: str
    confidence: float  # the picture's score; 1 where words alone decide
    keywords: tuple[str, ...]  # those found that speak for it
    text: str | None = field(default=None, repr=False)  # only on request, and never in a log
    corners: Corners = ()  # source pixels, clockwise from the document's own top left
    page: int | None = None  # from 1, in a PDF or a file of several pictures

    @property
    def caption(self) -> str:
        return " ".join([self.kind, f"{self.confidence:.2f}", *self.keywords])


class DocumentClassifier(Reopenable):
    """Tells which kinds of document a picture shows. Safe to call from several threads.

    `rules` is a TOML file. `text=True` adds each document's full text to its result.
    `text_reader` is a function from a BGR array to lines of text, to use in place of the built-in
    one. The other keywords are `PlateReader`'s.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT,
        engine: str = "onnx",
        threads: int = 1,
        *,
        mode: str = DEFAULT_MODE,
        rules: str | os.PathLike[str] = DEFAULT_RULES,
        text: bool = False,
        text_reader: Callable[[np.ndarray], Iterable[str] | str] | None = None,
    ) -> None:
        if mode not in MODES:
            raise InputError(f"unknown mode {mode!r}: use {', '.join(MODES)}")
        self._mode, self._wants_text, self._other_reader = mode, text, text_reader
        self.model, self._rules = Model(model, TASK), load_rules(rules)
        self._keywords = Keywords(words := keywords_of(self._rules))
        self.settings = self.model.settings(DocumentSettings)
        self._scorer = PictureScorer(self.model, self.settings, engine, threads)
        self.reader = TextReader(self.model, engine, threads, words)
        cv2.setNumThreads(threads)

    @property
    def kinds(self) -> list[str]:
        return [*self._rules]

    @on_every_page
    def read(self, image: ImageLike) -> list[Document]:
        """One result for each kind in a file, encoded bytes or an array; surest first."""
        pixels, strength = load_image(image), self._mode.removeprefix("picture").lstrip("+")
        documents, by_words = list[Document](), {kind: strength for kind in self._rules if strength}
        suggested = self._scorer.suggestions(pixels)  # which in any mode tells where a kind lies
        if self._mode.startswith("picture"):
            for kind, seen in sorted(suggested.items(), key=lambda entry: -entry[1].score):
                if kind in self._rules:
                    rules = {kind: self._rules[kind].get(strength)}
                    text = Perusal(
                        self.reader, self._other_reader, self.settings.document_pixels, pixels, seen
                    )
                    # Straightening is slow, and a second kind is mostly the first one's look-alike.
                    documents += [
                        replace(
                            x, confidence=round(seen.score, 4), corners=self._corners(x, text, seen)
                        )
                        for x in self._judged(text, rules, may_untilt=not documents)
                    ]
            # The network cannot suggest a kind that a user added, so its words must be enough.
            by_words = {kind: "strong" for kind in by_words if kind not in self._scorer.kinds}
        if by_words:
            rules = {kind: self._rules[kind].get(each) for kind, each in by_words.items()}
            text = Perusal(self.reader, self._other_reader, WHOLE_PIXELS, pixels)
            documents += [
                replace(x, corners=self._corners(x, text, suggested.get(x.kind)))
                for x in self._judged(text, rules, may_untilt=False)
            ]
        return sorted(documents, key=lambda document: -document.confidence)

    def _corners(self, document: Document, text: Perusal, seen: Suggestion | None) -> Corners:
        return text.corners(seen, lambda line: self._keywords.find(line) & {*document.keywords})

    def _judged(
        self, text: Perusal, rules: dict[str, Rule | None], may_untilt: bool
    ) -> list[Document]:
        """The kinds whose rules hold, as yet without a score or a place."""
        found, asked = set[str](), [rule for rule in rules.values() if rule]

        def is_settled() -> bool:
            return None not in [rule.verdict(found, False) for rule in asked]

        def is_open() -> bool:
            return not (is_settled() or all(rule.verdict(found) for rule in asked))

        def search(lines: Iterable[str]) -> None:
            for line in lines:
                if new := self._keywords.find(line) - found:
                    found.update(new)
                    if is_settled():
                        return

        if not is_settled():
            search(text.lines())
        # Words that should be there and were not read may only be too steeply tilted.
        views = text.straightened()
        while may_untilt and is_open() and (view := next(views, None)):
            search(view)
        return [
            Document(
                kind,
                1.0,
                tuple(x for x in (rule.keywords(negated_too=False) if rule else ()) if x in found),
                "\n".join(text.full_text()) if self._wants_text else None,
            )
            for kind, rule in rules.items()
            if rule is None or rule.verdict(found)
        ]
