"""The release gate: a change to a contract needs a version that owns up to it."""

from pathlib import Path

import msgspec
from packaging.version import Version

from ferrule.core import ErrorCode, FerruleError

from ._diff import Verdict, diff
from ._manifest import Manifest, read
from ._repository import Contract, History, contracts_in, contracts_of, release_of
from ._required import Requirements


class VersionCheck(msgspec.Struct, frozen=True, rename="camel"):
    """How one contract differs from its base. It passes if there are no `remedies`."""

    module: str
    base: str
    #: None if the base has no manifest of it.
    verdict: Verdict | None
    remedies: list[str]


def check_versions(root: Path = Path(), base: str | None = None) -> list[VersionCheck]:
    """Compare each contract that `root`'s pyproject.toml lists, as it is built now, with `base`."""
    contracts, history = contracts_of(root), History(root)
    checks = []
    for contract in contracts:
        pyproject = Path(contract.project, "pyproject.toml")
        name, version = release_of(read(root / pyproject), pyproject)
        bases = [history.require(base)] if base else history.bases_of(name)
        new = contract.emit(root)
        found = [_check(root, history, contract, new, version, one) for one in bases]
        checks.append(max(found, key=lambda check: bool(check.remedies)))
    return checks


def _check(
    root: Path, history: History, contract: Contract, new: Manifest, version: Version, base: str
) -> VersionCheck:
    # Its files are looked for where the base had them, or moving one would open the gate.
    listed = contracts_in(history.file(base, "pyproject.toml") or b"", f"{base}:pyproject.toml")
    then = next((one for one in listed if one.module == contract.module), contract)
    pyproject, earlier = (Path(one.project, "pyproject.toml") for one in (contract, then))
    kept, released = history.file(base, then.manifest), history.file(base, earlier)
    if kept is None and then is not contract:
        message = f"{base} lists {then.manifest}, but has no such file: give --base one that has"
        raise FerruleError(ErrorCode.BAD_CONFIG, message)
    if kept is None or released is None:
        return VersionCheck(contract.module, base, None, [])
    was = release_of(released, f"{base}:{earlier}")[1]
    old = Manifest.from_json(kept, f"{base}:{then.manifest}")
    promises: list[Requirements | None] = [None, None]
    if file := contract.required:
        promises = [Requirements.from_json(read(root / file), file), Requirements.of(old)]
    if then.required and (text := history.file(base, then.required)):
        promises[1] = Requirements.from_json(text, f"{base}:{then.required}")
    verdict = diff(old, new, *promises)

    # Before 1.0 a minor release may break. A format may too, since each file names its reader.
    breaks = verdict.bump == "major" and not contract.since
    least = was if verdict.bump == "none" else _following(was, breaks and was.major > 0)
    remedies = []
    if (*version.release, 0, 0) < least.release:
        remedies.append(f"raise the version in {pyproject} from {version} to {least}")
    if breaks and old.contract is not None and (new.contract or 0) <= old.contract:
        remedies.append(f"raise {contract.module}.__contract__ to {old.contract + 1}")
    since, latest = verdict.bump != "none" and contract.since, max(version, least)
    if since and not least <= _stated(new, since) <= latest:
        remedies.append(f"set {since} to {latest}")
    return VersionCheck(contract.module, base, verdict, remedies)


def _following(version: Version, is_major: bool) -> Version:
    major, minor = (version.major + 1, 0) if is_major else (version.major, version.minor + 1)
    return Version(f"{major}.{minor}.0")


def _stated(manifest: Manifest, name: str) -> Version:
    values = {door.name: door.value for door in manifest.doors}
    try:
        return Version(values[name])
    except (KeyError, ValueError, TypeError):
        message = f"{manifest.module}.{name} must be a constant that holds a version"
        raise FerruleError(ErrorCode.BAD_CONFIG, message) from None
