"""On whose authority a job works, and the fence that stops it once that has changed."""

from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

import msgspec

from ferrule.core import ErrorCode, FerruleError

from ._principals import Grants, ResourcePrincipal


class _Part(msgspec.Struct, frozen=True, rename="camel", tag_field="kind"):
    pass


class UserJob(_Part, frozen=True, tag="user"):
    user: str


class CorporationJob(_Part, frozen=True, tag="corporation"):
    """`principal` is the corporation's, as `user` has been granted it."""

    user: str
    principal: str


class SystemJob(_Part, frozen=True, tag="system"):
    """It has no authority over any user's data."""

    purpose: Literal["system", "reference", "public-feed"] = "system"


JobAuthority: TypeAlias = UserJob | CorporationJob | SystemJob


class ResourceFence(msgspec.Struct, frozen=True, rename="camel"):
    principal: str
    grant_revision: int
    credential_version: int
    authorization_epoch: int

    @classmethod
    def of(cls, one: ResourcePrincipal) -> Self:
        return cls(one.id, one.grant_revision, one.credential_version, one.authorization_epoch)


def _stale(message: str) -> FerruleError:
    return FerruleError(ErrorCode.STALE_FENCE, f"{message}, so nothing was published")


class PublicationFence(msgspec.Struct, frozen=True, rename="camel"):
    """All that must still hold when a job publishes, whether that is its data or its failure."""

    authority: JobAuthority
    resources: Sequence[ResourceFence]
    #: How many times the dataset had been published when the job began.
    generation: int

    def __post_init__(self) -> None:
        authority, fenced = self.authority, {one.principal for one in self.resources}
        if isinstance(authority, SystemJob) == bool(fenced):
            raise ValueError("a system job fences no resource, and any other job at least one")
        if isinstance(authority, CorporationJob) and fenced != {authority.principal}:
            raise ValueError("a corporation's job fences that corporation and nothing else")

    def require_current(self, grants: Grants, generation: int, *, credentials: bool = True) -> None:
        """Raises `STALE_FENCE`. Call it inside the transaction that publishes."""
        for fenced in self.resources:
            now = grants.get(fenced.principal)
            if getattr(self.authority, "user", None) != now.user:
                raise _stale("the job is not that of the connection's user")
            if isinstance(self.authority, CorporationJob) != (now.kind == "corporation"):
                raise _stale("a corporation's data, and no other, needs a corporation's job")
            if now.status != "active":
                raise _stale(f"the connection is {now.status}")
            found = ResourceFence.of(now)
            if not credentials:
                found = msgspec.structs.replace(found, credential_version=fenced.credential_version)
            if found != fenced:
                raise _stale("the grant or its credential has changed since the job began")
        if generation != self.generation:
            raise _stale("another job has published this dataset meanwhile")
