"""Contracts that gate releases."""

__version__ = "0.1.0"
__contract__ = 1

__all__: list[str] = []
