"""What an `auth.inject` preset implies: the credential's fields, and where tokens come from."""

import inspect
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ferrule.core import AppliedPreset, CredentialField, OAuthDoc, presets
from ferrule.core.http import split_url

_BY_FACTORY = {inspect.unwrap(getattr(presets.auth, name)): name for name in presets.auth.__all__}


def _name(inject: object) -> str | None:
    return _BY_FACTORY.get(inject.factory) if isinstance(inject, AppliedPreset) else None


def implied_fields(inject: Any) -> list[CredentialField]:
    """For a connector that declares no `credentials`."""
    match _name(inject):
        case "basic":
            return [CredentialField(inject.args[0]), CredentialField(inject.args[1], optional=True)]
        case "client_credentials":
            return [CredentialField("clientId"), CredentialField("clientSecret")]
        case "refresh_token":
            secret = CredentialField("clientSecret", optional=True)
            return [CredentialField("refreshToken"), CredentialField("clientId"), secret]
    return [CredentialField("apiKey")]


def needed_fields(inject: Any) -> list[str]:
    """Those that a preset cannot do without. Nothing is known of any other hook."""
    if (name := _name(inject)) in ("header", "bearer", "query"):
        return [inject.args[-1]]
    implied = [] if name in (None, "none") else implied_fields(inject)
    return [field.name for field in implied if not field.optional]


def oauth(inject: Any) -> OAuthDoc | None:
    """A `ValueError` says what is wrong with the preset's arguments."""
    if (grant := _name(inject)) not in ("client_credentials", "refresh_token"):
        return None
    given = inject.kwargs
    fields = {"grant": grant, "tokenUrl": inject.args[0], "scopes": given["scopes"]}
    fields |= {"clientAuth": given["client_auth"], "extra": given["extra"] or {}}
    doc = msgspec.convert(fields, OAuthDoc)
    try:
        split_url(doc.token_url.partition("?")[0])
        if urlsplit(doc.token_url).fragment:
            raise ValueError("must not hold a fragment")
    except ValueError as error:
        raise ValueError(f"the token URL {error}") from None
    return doc
