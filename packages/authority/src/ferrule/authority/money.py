"""Exact amounts, in hundredths, from a vendor's own digits. No float is ever involved."""

import re
from typing import Final

MAX_CHARACTERS: Final = 8192
MAX_DIGITS: Final = 4096
#: The most places by which digits are moved, either way.
MAX_SHIFT: Final = 1000

_NUMBER = re.compile(r"(-?)(0|[1-9][0-9]*)(?:\.([0-9]+))?(?:[eE]([+-]?)([0-9]+))?")
# Python turns at most 4,300 digits into text at once, and a program may lower that to 640.
_CHUNK = 600


class MoneyError(ValueError):
    """A text is not an amount, or is outside the bounds."""


def parse_signed(text: str) -> int:
    """Hundredths, from a JSON number. Ties round away from zero, and `-0` is 0."""
    is_negative, digits, fraction_digits, exponent = _parts(text)
    if not -MAX_SHIFT <= (shift := exponent + 2 - fraction_digits) <= MAX_SHIFT:
        raise MoneyError(f"the amount's digits would move more than {MAX_SHIFT} places")
    return -_scaled(digits, shift) if is_negative else _scaled(digits, shift)


def parse_unsigned(text: str) -> int:
    """For a market price: it has no sign, its exponent is within 1,000, and ties round up."""
    is_negative, digits, fraction_digits, exponent = _parts(text)
    if is_negative:
        raise MoneyError("a price has no sign")
    if abs(exponent) > MAX_SHIFT:
        raise MoneyError(f"the exponent of a price is within {MAX_SHIFT}")
    return _scaled(digits, exponent + 2 - fraction_digits)


def _parts(text: str) -> tuple[bool, str, int, int]:
    """Every bound is checked on the text, before any number is made of it."""
    if not isinstance(text, str):
        raise MoneyError(f"an amount is read from text, not from {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise MoneyError(f"an amount has at most {MAX_CHARACTERS} characters")
    if (found := _NUMBER.fullmatch(text)) is None:
        raise MoneyError(f"{text[:40]!r} is not a JSON number")
    sign, whole, fraction, exponent_sign, exponent = found.groups("")
    if len(whole) + len(fraction) > MAX_DIGITS:
        raise MoneyError(f"an amount has at most {MAX_DIGITS} digits")
    if len(exponent := exponent.lstrip("0")) > 4:
        raise MoneyError("the amount's exponent is too large")
    return bool(sign), whole + fraction, len(fraction), int(exponent_sign + (exponent or "0"))


def _scaled(digits: str, shift: int) -> int:
    value = 0
    for start in range(0, len(digits), _CHUNK):
        chunk = digits[start : start + _CHUNK]
        value = value * 10 ** len(chunk) + int(chunk)
    unit: int = 10 ** abs(shift)
    return value * unit if shift >= 0 else (2 * value + unit) // (2 * unit)


def format_hundredths(hundredths: int, *, grouped: bool = False) -> str:
    """With two decimals, as `-1234.50`; `grouped`, for people, as `-1,234.50`."""
    from decimal import Decimal

    sign, digits, _ = Decimal(hundredths).as_tuple()
    return format(Decimal((sign, digits, -2)), ",f" if grouped else "f")
