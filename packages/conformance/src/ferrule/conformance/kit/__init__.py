"""Tests that any back end for the `where` language can run, in any repository, through pytest."""

from ._kit import Find, OperatorKit

__all__ = ["Find", "OperatorKit"]
