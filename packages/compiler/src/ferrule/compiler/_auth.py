"""What an `auth.inject` preset implies: the credential's fields, and where tokens come from."""

import inspect
import re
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
        case "authorization_code":
            return [CredentialField("clientId"), CredentialField("clientSecret", optional=True)]
    return [CredentialField("apiKey")]


def needed_fields(inject: Any) -> list[str]:
    """Those that a preset cannot do without. Nothing is known of any other hook."""
    if (name := _name(inject)) in ("header", "bearer", "query"):
        return [inject.args[-1]]
    implied = [] if name in (None, "none") else implied_fields(inject)
    return [field.name for field in implied if not field.optional]


def oauth(inject: Any) -> OAuthDoc | None:
    """A `ValueError` says what is wrong with the preset's arguments."""
    grant = _name(inject)
    if grant not in ("client_credentials", "refresh_token", "authorization_code"):
        return None
    given = {_camel(name): value for name, value in inject.kwargs.items() if value is not None}
    shared = given.keys() & {"scopes", "clientAuth", "extra"}
    fields = {name: given.pop(name) for name in shared}
    if grant == "authorization_code":
        fields["consent"] = given | {"authorizeUrl": inject.args[1]}
    doc = msgspec.convert(fields | {"grant": grant, "tokenUrl": inject.args[0]}, OAuthDoc)
    for url in (*doc.urls(), *inject.args[1:]):
        try:
            split_url(url.partition("?")[0])
            if urlsplit(url).fragment:
                raise ValueError("must not hold a fragment")
        except ValueError as error:
            what = "the token URL" if url == doc.token_url else url
            raise ValueError(f"{what} {error}") from None
    if doc.consent and not doc.consent.capabilities.keys() >= {*doc.consent.default_capabilities}:
        raise ValueError("`default_capabilities` must be among `capabilities`")
    return doc


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
