"""One OAuth attempt, bound to who began it and to exactly what it asked for."""

import hashlib
import hmac
import secrets
from collections.abc import Collection, Sequence
from typing import Annotated, Final, Literal, TypeAlias

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError

from ._principals import Grants, ResourcePrincipal
from ._tables import consents

ConsentStatus: TypeAlias = Literal[
    "pending", "exchanging", "accepted", "failed", "recovery_required"
]

CONSENT_LIFE_MS: Final = 600_000


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Capability(_Part, frozen=True):
    """What a feature needs, and all that the server lets anyone ask for with it."""

    name: str
    required: frozenset[str]
    allowed: frozenset[str]


class ResourceRequest(_Part, frozen=True):
    """For a new connection, the user picks the account, so `principal` is None."""

    requested: frozenset[str]
    #: Approved before, and to be kept through an upgrade.
    preserved: frozenset[str] = frozenset()
    principal: str | None = None
    grant_revision: int = 0
    authorization_epoch: int = 0

    @property
    def scopes(self) -> frozenset[str]:
        return self.requested | self.preserved


class ConsentBinding(_Part, frozen=True):
    user: str
    provider: str
    intent: Literal["connect", "upgrade"]
    capability: Capability
    requests: Annotated[list[ResourceRequest], msgspec.Meta(min_length=1)]
    expires_at_ms: int


class ConsentGrant(_Part, frozen=True):
    """What the provider granted for one request, which it echoes."""

    request: ResourceRequest
    external_id: str
    scopes: frozenset[str]
    label: str = ""
    owner_claim: str | None = None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _failed(message: str) -> FerruleError:
    return FerruleError(ErrorCode.CONSENT_FAILED, message)


class Consents:
    """Each method is one step, for one transaction on the caller's connection."""

    def __init__(self, connection: sa.Connection, now_ms: int) -> None:
        self._connection = connection
        self._now_ms = now_ms
        self.grants = Grants(connection)

    def begin(
        self,
        user: str,
        provider: str,
        capability: Capability,
        *,
        scopes: Collection[str] = (),
        upgrading: Sequence[ResourcePrincipal] = (),
    ) -> str:
        """Gives the OAuth `state`. `scopes` are asked for beside those that are required."""
        requested = capability.required | set(scopes)
        if odd := sorted(requested - capability.allowed):
            raise _failed(f"{provider} cannot be asked for {', '.join(odd)}")
        requests = []
        for one in upgrading:
            (one := self.grants.resolve(user, provider, one.id)).require_active()
            kept = one.scopes & capability.allowed
            requests.append(
                ResourceRequest(
                    requested, kept, one.id, one.grant_revision, one.authorization_epoch
                )
            )
        intent: Literal["connect", "upgrade"] = "upgrade" if requests else "connect"
        expiry, state = self._now_ms + CONSENT_LIFE_MS, secrets.token_urlsafe(32)
        binding = ConsentBinding(
            user, provider, intent, capability, requests or [ResourceRequest(requested)], expiry
        )
        row = {
            "digest": _digest(state),
            "status": "pending",
            "binding": msgspec.json.encode(binding).decode(),
        }
        self._connection.execute(consents.insert(), row)
        return state

    def status(self, state: str) -> ConsentStatus:
        return self._find(state)[0]

    def binding(self, state: str) -> ConsentBinding:
        return self._find(state)[1]

    def _find(self, state: str) -> tuple[ConsentStatus, ConsentBinding, str | None]:
        row = self._connection.execute(
            consents.select().where(consents.c.digest == _digest(state))
        ).first()
        if row is None:
            raise _failed("this host began no such attempt")
        binding, status = msgspec.json.decode(row.binding, type=ConsentBinding), row.status
        if binding.expires_at_ms <= self._now_ms:
            status = {"pending": "failed", "exchanging": "recovery_required"}.get(status, status)
        return status, binding, row.session

    def _set(self, state: str, **values: str) -> None:
        self._connection.execute(
            consents.update().where(consents.c.digest == _digest(state)).values(values)
        )

    def _pending(self, state: str, session: str, *, may_be_new: bool) -> ConsentBinding:
        status, binding, bound = self._find(state)
        if not (may_be_new and bound is None) and not hmac.compare_digest(
            bound or "", _digest(session)
        ):
            raise _failed("this attempt was begun in another browser")
        if status in ("exchanging", "recovery_required"):
            message = (
                "the provider's code may have been used up, and is never sent twice: connect again"
            )
            raise FerruleError(ErrorCode.RECOVERY_REQUIRED, message)
        if status != "pending":
            raise _failed("this attempt is over, or has expired: connect again")
        return binding

    def open(self, state: str, session: str) -> ConsentBinding:
        """Bind the attempt to the first session that opens it."""
        binding = self._pending(state, session, may_be_new=True)
        self._set(state, session=_digest(session))
        return binding

    def claim(self, state: str, session: str) -> ConsentBinding:
        """Commit this before the code is sent, so that no second callback can send it again."""
        binding = self._pending(state, session, may_be_new=False)
        self._set(state, status="exchanging")
        return binding

    def fail(self, state: str, *, outcome_unknown: bool) -> None:
        if self.status(state) == "exchanging":
            self._set(state, status="recovery_required" if outcome_unknown else "failed")

    def accept(self, state: str, given: Sequence[ConsentGrant]) -> list[ResourcePrincipal]:
        """Check every grant, and then record them all."""
        status, binding, _ = self._find(state)
        if status != "exchanging":
            raise _failed("this attempt is not waiting for a grant")
        if [one.request for one in given] != binding.requests:
            raise _failed("the grants are not one for each request, as it was made")
        grants, user, provider = self.grants, binding.user, binding.provider
        for one in given:
            if missing := sorted(
                (binding.capability.required | one.request.preserved) - one.scopes
            ):
                raise _failed(f"{', '.join(missing)} was not granted")
            if one.request.principal is not None:
                now = grants.resolve(user, provider, one.request.principal)
                if now.external_id != one.external_id:
                    raise _failed(f"another account was chosen than {now.label or now.external_id}")
                asked_at = (one.request.grant_revision, one.request.authorization_epoch, "active")
                if (now.grant_revision, now.authorization_epoch, now.status) != asked_at:
                    raise _failed("the connection has changed since this attempt began")
        self._set(state, status="accepted")
        made = []
        for one in given:
            # A provider may add scopes of its own. They authorize nothing here.
            scopes = one.scopes & one.request.scopes
            new = grants.grant(
                user,
                provider,
                one.external_id,
                scopes,
                label=one.label,
                owner_claim=one.owner_claim,
            )
            grants.note_credential(new.id)
            made.append(grants.get(new.id))
        return made
