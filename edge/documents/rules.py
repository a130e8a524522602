"""Keyword rules: AND, OR, NOT and brackets, from a TOML file."""

import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import tomli

from bitlens.edge.documents.keywords import plain
from bitlens.edge.errors import InputError, one_line
from bitlens.edge.tables import CHINESE, decode_text

FORMAT = 1
DEFAULT_RULES = Path(__file__).with_name("rules.toml")
STRENGTHS = ("strong", "weak")
_MOST_BYTES, _DEEPEST = 1_000_000, 50
_TOKEN = re.compile(r"""["“][^"“”]*["”]|'[^']*'|\w+|\S""")


@dataclass(frozen=True)
class Rule:
    operator: str  # AND, OR or NOT
    parts: tuple["Rule | str", ...]

    def keywords(self, negated_too: bool = True) -> list[str]:
        parts = self.parts if negated_too or self.operator != "NOT" else ()
        each = ([part] if isinstance(part, str) else part.keywords(negated_too) for part in parts)
        return [*dict.fromkeys(word for words in each for word in words)]

    def verdict(self, found: Collection[str], all_read: bool = True) -> bool | None:
        """None while it depends on keywords that may yet be found."""
        unseen = False if all_read else None
        verdicts = [
            (part in found or unseen) if isinstance(part, str) else part.verdict(found, all_read)
            for part in self.parts
        ]
        if self.operator == "NOT":
            return None if verdicts[0] is None else not verdicts[0]
        deciding = self.operator == "OR"
        return deciding if deciding in verdicts else None if None in verdicts else not deciding


class _Parser:
    """NOT binds tightest, and then AND."""

    def __init__(self, text: str) -> None:
        # An input method types full-width brackets and letters.
        self._text = "".join(
            unicodedata.normalize("NFKC", x)[0] if x > "\uff00" else x for x in text
        )
        self._tokens = [(x[0], x.start()) for x in _TOKEN.finditer(self._text)] + [("", len(text))]
        self._index = 0

    def rule(self) -> Rule:
        rule = self._joined("OR", 0)
        if self._tokens[self._index][0]:
            self._fail("expected AND or OR")
        return rule

    def _take(self, wanted: str) -> bool:
        is_next = self._tokens[self._index][0].upper() == wanted
        self._index += is_next
        return is_next

    def _joined(self, operator: str, depth: int) -> Rule:
        parts: list[Rule | str] = []
        while not parts or self._take(operator):
            parts.append(self._joined("AND", depth) if operator == "OR" else self._term(depth))
        return Rule(operator, tuple(parts))

    def _term(self, depth: int) -> Rule | str:
        if depth > _DEEPEST:
            self._fail(f"nested more than {_DEEPEST} deep")
        if self._take("NOT"):
            return Rule("NOT", (self._term(depth + 1),))
        if self._take("("):
            inner = self._joined("OR", depth + 1)
            if not self._take(")"):
                self._fail("expected AND, OR or a closing bracket")
            return inner
        token = self._tokens[self._index][0]
        if token.upper() in ("AND", "OR") or not (keyword := plain(token)):
            self._fail("expected a keyword")
        self._index += 1
        return keyword

    def _fail(self, cause: str) -> NoReturn:
        token, place = self._tokens[self._index]
        line, column = (
            self._text.count("\n", 0, place) + 1,
            place - self._text.rfind("\n", 0, place),
        )
        found = repr(token) if token else "the end"
        raise InputError(f"line {line}, column {column} of the rule: {cause}, not {found}")


def parse_rule(text: str) -> Rule:
    return _Parser(text).rule()


def load_rules(path: str | os.PathLike[str] = DEFAULT_RULES) -> dict[str, dict[str, Rule]]:
    """Each kind's strong and weak rule. A kind that has no weak one uses its strong one."""
    try:
        with open(path, "rb") as file:
            if len(content := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise ValueError(f"over the limit of {_MOST_BYTES // 10**6} MB")
        kinds = tomli.loads(decode_text(content, CHINESE))
        if (version := kinds.pop("format", FORMAT)) != FORMAT:
            raise ValueError(f"format {version!r}, but this bitlens reads {FORMAT}")
        if not kinds:
            raise ValueError("it has no kinds of document")
        return {kind: _rules_of(kind, table) for kind, table in kinds.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{os.fspath(path)}: {one_line(error)}") from error


def _rules_of(kind: str, table: Any) -> dict[str, Rule]:
    if not isinstance(table, dict) or "strong" not in table or table.keys() - {*STRENGTHS}:
        raise ValueError(f"{kind} must be a table with a strong rule and, if you like, a weak one")
    rules = {}
    for strength in STRENGTHS:
        text = table.get(strength, table["strong"])
        if not isinstance(text, str):
            raise ValueError(f"{kind}.{strength} must be text in quotes")
        try:
            rules[strength] = parse_rule(text)
        except InputError as error:
            raise ValueError(f"{kind}.{strength}: {error}") from error
        if rules[strength].verdict(()):
            raise ValueError(f"{kind}.{strength} holds for a blank page: it must ask for a keyword")
    return rules


def keywords_of(kinds: dict[str, dict[str, Rule]]) -> list[str]:
    return sorted(
        {x for rules in kinds.values() for rule in rules.values() for x in rule.keywords()}
    )
