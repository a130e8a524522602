"""From a payload to the block of bytes in a border, and back."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cache

from reedsolo import ReedSolomonError, RSCodec

from bitlens.edge.codes.layout import Density

VERSION = 1
_CHECKSUM_BYTES = 4


def parity_bytes(density: Density) -> int:
    return density.byte_count - 1 - density.capacity - _CHECKSUM_BYTES


@cache
def _codec(density: Density) -> RSCodec:
    return RSCodec(parity_bytes(density))


def masked(block: bytes) -> bytes:
    """Half of the cells are dark whatever the payload, and a plain frame is no valid block."""
    mask = hashlib.shake_128(b"bitlens picture code").digest(len(block))
    return bytes(a ^ b for a, b in zip(block, mask, strict=True))


def _sealed(payload: bytes, density: Density) -> bytes:
    body = bytes([VERSION << 6 | len(payload)]) + payload.ljust(density.capacity, b"\0")
    return body + zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")


def encode_block(payload: bytes, density: Density) -> bytes:
    return masked(_codec(density).encode(_sealed(payload, density)))


def decode_block(block: bytes, density: Density, erased: Sequence[int] = ()) -> bytes | None:
    """The payload, or None. `erased` lists bytes that are in doubt, which cost half to mend."""
    block = masked(block)
    if (payload := _opened(block[: -parity_bytes(density)], density)) is not None:
        return payload  # most reads need no correction, which is slow
    try:
        return _opened(bytes(_codec(density).decode(block, erase_pos=[*erased])[0]), density)
    except ReedSolomonError:
        return None


def _opened(message: bytes, density: Density) -> bytes | None:
    payload = message[1 : 1 + min(message[0] & 0x3F, density.capacity)]
    return payload if _sealed(payload, density) == message else None
