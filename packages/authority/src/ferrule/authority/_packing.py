"""The form in which index blocks and staged rows are stored: MessagePack, compressed by Zstandard.

Both repeat themselves a great deal, and compressing them takes less time than writing them out.
"""

from typing import TypeVar

import msgspec
import zstandard

_T = TypeVar("_T")

_LEVEL = 1


def pack(value: object) -> bytes:
    """Return a value's stored form."""
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)  # threads cannot share one
    return compressor.compress(msgspec.msgpack.encode(value))


def unpack(content: bytes, decoder: msgspec.msgpack.Decoder[_T]) -> _T:
    """Undo `pack`. Content that is damaged is a `msgspec.DecodeError`."""
    try:
        return decoder.decode(zstandard.decompress(content))
    except (zstandard.ZstdError, MemoryError) as error:  # a damaged header can claim any size
        raise msgspec.DecodeError(str(error)) from None
