"""Encrypting what the store keeps secret, under a key that only the environment has."""

import os
from typing import TYPE_CHECKING, Final

from ferrule.core import ErrorCode
from ferrule.engine import EngineError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SECRET_KEY: Final = "FERRULE_SECRET_KEY"


def new_secret_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def require_secret_key() -> "Fernet":
    from cryptography.fernet import Fernet

    try:
        return Fernet(os.environ.get(SECRET_KEY, "").strip())
    except ValueError:
        message = f"stored secrets need {SECRET_KEY}, as `ferrule credentials new-key` prints it"
        raise EngineError(ErrorCode.MISSING_CREDENTIAL, message) from None


def seal(plain: bytes, place: str) -> bytes:
    """It names its `place`, so that it is worth nothing if copied to another row."""
    return require_secret_key().encrypt(f"{place}\n".encode() + plain)


def unseal(sealed: bytes, place: str) -> bytes:
    from cryptography.fernet import InvalidToken

    try:
        named, _, plain = require_secret_key().decrypt(sealed).partition(b"\n")
    except InvalidToken:
        named = plain = b""
    if named != place.encode():
        raise EngineError(ErrorCode.MISSING_CREDENTIAL, f"{SECRET_KEY} does not open {place}")
    return plain
