"""A repository's contracts, as its pyproject.toml lists them, and its earlier commits."""

import re
import subprocess
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version

from ferrule.core import ErrorCode, FerruleError

from ._emit import emit
from ._manifest import Manifest, read


class Contract(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[tool.ferrule.contracts]]`. Its paths are from the folder of that pyproject.toml."""

    module: str
    manifest: str
    required: str | None = None
    #: The folder of the pyproject.toml whose version answers for it.
    project: str = "."
    #: For a format: the constant that has the version in which it last changed.
    since: str | None = None
    path: list[str] = []
    exclude: list[str] = []

    def emit(self, root: Path) -> Manifest:
        folders = [root / folder for folder in (*self.path, ".")]
        return emit(self.module, path=folders, exclude=self.exclude)


def _bad(message: str) -> FerruleError:
    return FerruleError(ErrorCode.BAD_CONFIG, message)


def _toml(content: bytes, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise _bad(f"{source}: {error}") from None


def contracts_of(root: Path) -> list[Contract]:
    file = root / "pyproject.toml"
    if not (listed := contracts_in(read(file), file)):
        raise _bad(f"{file} has no [[tool.ferrule.contracts]], with `module` and `manifest`")
    return listed


def contracts_in(pyproject: bytes, source: object) -> list[Contract]:
    listed = _toml(pyproject, source).get("tool", {}).get("ferrule", {}).get("contracts", [])
    try:
        return msgspec.convert(listed, list[Contract])
    except msgspec.ValidationError as error:
        raise _bad(f"{source}, under [[tool.ferrule.contracts]]: {error}") from None


def release_of(pyproject: bytes, source: object) -> tuple[str, Version]:
    """The distribution's name and version."""
    project = _toml(pyproject, source).get("project", {})
    try:
        return project["name"], Version(project["version"])
    except (KeyError, TypeError, InvalidVersion):
        raise _bad(f"{source} must state `name` and `version` under [project]") from None


def _latest(tags: set[str]) -> str | None:
    finals = filter(None, (re.search(r"(?:^|-)v([0-9]+(?:\.[0-9]+)*)$", tag) for tag in tags))
    latest = max(finals, key=lambda found: Version(found[1]), default=None)
    return latest.string if latest else None


class History:
    def __init__(self, root: Path) -> None:
        self._root = root
        if self._git("rev-parse", "--verify", "HEAD") is None:
            raise _bad(f"{root.absolute()} is not in a git repository that has a commit")

    def _git(self, *arguments: str) -> bytes | None:
        try:
            done = subprocess.run(["git", *arguments], cwd=self._root, capture_output=True)
        except OSError as error:
            raise _bad(f"git cannot be run: {error}") from None
        return None if done.returncode else done.stdout

    def _words(self, *arguments: str) -> list[str]:
        return (self._git(*arguments) or b"").decode().split()

    def require(self, ref: str) -> str:
        if not self._words("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"):
            raise _bad(f"git knows no commit {ref!r}. In a shallow clone, fetch it first.")
        return ref

    def bases_of(self, name: str) -> list[str]:
        """The distribution's latest release; before its first, where this branch left main.

        A release is held to the one before it, and what was edited on top of it to itself.
        """
        if self._words("rev-parse", "--is-shallow-repository") == ["true"]:
            raise _bad("a shallow clone may lack the last release: fetch it whole, or give --base")
        here = set(self._words("tag", "--points-at", "HEAD"))
        own, plain = (
            set(self._words("tag", "--merged", "HEAD", "--list", f"{prefix}v[0-9]*"))
            for prefix in (f"{name}-", "")
        )
        earlier = _latest(own - here) or _latest(plain - here)
        itself = _latest(own & here) or _latest(plain & here)
        return [base for base in (earlier, itself) if base] or [self._fork()]

    def _fork(self) -> str:
        for ref in ("origin/main", "main", "origin/master", "master", "origin/HEAD"):
            if found := self._words("merge-base", "HEAD", ref):
                return found[0][:12]
        if len(self._words("branch", "--format=%(refname)")) > 1:
            raise _bad("there is no release's tag, and no branch named main: give --base")
        return "HEAD"

    def file(self, ref: str, path: str | Path) -> bytes | None:
        return self._git("cat-file", "blob", f"{ref}:./{Path(path).as_posix()}")
