"""The numbers that the site's JavaScript shares with the runtime."""

from typing import Any

from bitlens.edge.codes import message, texts
from bitlens.edge.codes.decoder import doubtful_bytes
from bitlens.edge.codes.layout import DENSITIES
from bitlens.edge.codes.scanner import SAME_CODE, SHORTEST_ITF
from bitlens.edge.plates.tracking.passages import GAP_SECONDS
from bitlens.edge.plates.tracking.votes import MAJORITY, RECENT_VOTES, Quorum


def scanner_settings() -> dict[str, Any]:
    densities = {
        len(x.cells): {
            "version": message.VERSION,
            "capacity": x.capacity,
            "parity": message.parity_bytes(x),
            "doubtful": doubtful_bytes(x),
            "mask": [*message.masked(bytes(x.byte_count))],
        }
        for x in DENSITIES
    }
    votes = {
        "reads": Quorum.reads,
        "sure": Quorum.confidence,
        "majority": MAJORITY,
        "recent": RECENT_VOTES,
        "gapSeconds": GAP_SECONDS,
    }
    return {
        "densities": densities,
        "sameCode": SAME_CODE,
        "shortestItf": SHORTEST_ITF,
        "texts": {
            "patterns": texts.PATTERNS,
            "codePages": texts.CODE_PAGES,
            "longestAccident": texts.LONGEST_ACCIDENT,
        },
        "votes": votes,
    }
