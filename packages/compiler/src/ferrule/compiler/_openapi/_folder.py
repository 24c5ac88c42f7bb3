"""A provider's folder, and the record that tells an import's files from its owner's edits."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from ferrule.core import jsonvalue
from ferrule.core.files import write_whole

from ._naming import Names
from ._report import failure

_RECORD = "import.lock.json"
_OURS = r"^(endpoints/[a-z0-9_]+/endpoint|billing|provider|schemas)\.py\Z"


class _Record(msgspec.Struct, frozen=True):
    #: Every operation that was ever seen, by method and path.
    operations: dict[str, Names] = {}
    #: The hashes that each file may have if nobody has edited it.
    files: dict[Annotated[str, msgspec.Meta(pattern=_OURS)], list[str]] = {}


def _hash(text: str) -> str:
    return jsonvalue.digest(text.encode())


class Folder:
    def __init__(self, path: Path, force: bool) -> None:
        self.path, self._force = path, force
        self._record = _Record()
        try:
            if (text := self.read(_RECORD)) is not None:
                self._record = msgspec.json.decode(text, type=_Record)
                if not all(re.fullmatch("[a-z0-9_]+", n.folder) for n in self.names.values()):
                    raise ValueError("a folder's name is not valid")
        except ValueError as error:
            if not force:
                remedy = "Restore it, or use --force to write every file anew."
                raise failure(f"{path / _RECORD} is damaged: {error}. {remedy}") from None
            self._record = _Record()
        if text is None and not force and any(path.rglob("*.py")):
            raise failure(
                f"{path} was not made by an import. Choose another --name, "
                "or use --force to write over its files."
            )

    @property
    def names(self) -> dict[str, Names]:
        return self._record.operations

    def read(self, name: str) -> str | None:
        """Line ends and a byte-order mark are a checkout's or an editor's doing, and no edit."""
        try:
            return (self.path / name).read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise failure(f"cannot read {self.path / name}: {error.strerror}") from None

    def edited(self, files: Mapping[str, str]) -> dict[str, str]:
        """The text of each file that is in the way of `files`, and is not an import's."""
        names = () if self._force else sorted({*files, *self._record.files})
        found = ((name, self.read(name)) for name in names)
        return {
            name: text
            for name, text in found
            if text is not None
            and text != files.get(name)
            and _hash(text) not in self._record.files.get(name, ())
        }

    def update(
        self, files: Mapping[str, str], names: Mapping[str, Names], spared: Iterable[str]
    ) -> tuple[list[str], list[str]]:
        """Which files were written, and which removed."""
        before, spared = self._record.files, set(spared)
        after = {name: [_hash(text)] for name, text in files.items()}
        after |= {name: before.get(name, []) for name in spared}
        # With both hashes on record, an import that is cut short leaves nothing that looks edited.
        self._save(names, {n: before.get(n, []) + after.get(n, []) for n in before | after})
        written = [n for n in sorted(files.keys() - spared) if self.read(n) != files[n]]
        for name in written:
            write_whole(self.path / name, files[name].encode())
        removed = [n for n in sorted(before.keys() - after.keys()) if (self.path / n).exists()]
        for file in map(self.path.joinpath, removed):
            try:
                file.unlink()
            except OSError as error:
                raise failure(f"cannot remove {file}: {error.strerror}") from None
            with contextlib.suppress(OSError):  # it may still hold the owner's fixtures
                file.parent.rmdir()
        self._save(names, after)
        return written, removed

    def _save(self, names: Mapping[str, Names], files: Mapping[str, list[str]]) -> None:
        record = _Record(dict(sorted(names.items())), dict(sorted(files.items())))
        write_whole(self.path / _RECORD, jsonvalue.pretty(record))
