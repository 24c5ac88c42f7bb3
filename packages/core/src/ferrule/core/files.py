"""Writing the files that a project keeps."""

import os
from pathlib import Path

from ._errors import ErrorCode, FerruleError


def write_whole(file: Path, content: bytes) -> None:
    """Replace `file` in one step, so that no reader and no crash meets half of it."""
    draft = file.with_name(f".{file.name}.{os.urandom(6).hex()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FerruleError(ErrorCode.FILE_ERROR, f"cannot write {file}: {error.strerror}") from None


def require_new(file: Path, remedy: str = "Name another file.", *, may_exist: bool = False) -> None:
    """Find out now, and not after paying for its content, that `file` cannot be written."""
    if file.exists() and not may_exist:
        raise FerruleError(ErrorCode.FILE_ERROR, f"{file} exists. {remedy}")
    write_whole(probe := file.with_name(f".{file.name}.probe"), b"")
    probe.unlink()
