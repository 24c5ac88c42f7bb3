"""The source of an `Auth`, and the credential's fields that it needs."""

from typing import Any

from ._naming import snake_case
from ._printing import Call, Name, literal, statement
from ._security import Scheme, Signing

_PRESET_FIELDS = {
    "basic": ["username", "password"],
    "client-credentials": ["clientId", "clientSecret"],
    "refresh-token": ["refreshToken", "clientId", "clientSecret"],
}
_HOOK = """\
def inject(data: Injection, utils: Utils) -> RequestParts:
    request = data.request
{}    return request
"""


def needs_hook(signing: Signing) -> bool:
    return len(signing) > 1 or any(scheme.kind == "cookie" for scheme in signing)


def fields(signing: Signing) -> list[str]:
    return [field for own in _fields_by_scheme(signing) for field in own]


def variables(provider: str, signing: Signing) -> list[str]:
    """As the engine's default credentials port names them."""
    start = provider.replace("-", "_").upper()
    return [
        f"{start}_API_KEY" if field == "apiKey" else f"{start}_CREDENTIALS_{_shouted(field)}"
        for field in fields(signing)
    ]


def _shouted(field: str) -> str:
    return "".join(f"_{c}" if c.isupper() else c for c in field).upper()


def _fields_by_scheme(signing: Signing) -> list[list[str]]:
    found: list[list[str]] = []
    for number, scheme in enumerate(signing):
        name = snake_case(scheme.label)[:24].strip("_") if scheme.label else "apiKey"
        if not name[:1].isalpha() or any(name in own for own in found):
            name = f"key{number + 1}"
        found.append(_PRESET_FIELDS.get(scheme.kind, ["apiKey" if name == "api_key" else name]))
    return found


def auth(signing: Signing, *, states_fields: bool = False) -> Call:
    """An endpoint `states_fields` where it would otherwise inherit those of a provider's hook."""
    names = fields(signing)
    optional = {"password"} | ({"clientSecret"} if "refreshToken" in names else set())
    credentials = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in names},
        "required": [name for name in names if name not in optional],
    }
    if needs_hook(signing):
        return Call("Auth", inject=Name("inject"), credentials=credentials)
    inject = _preset(signing[0]) if signing else Call("presets.auth.none")
    return Call("Auth", inject=inject, credentials=credentials if states_fields and names else None)


def _preset(scheme: Scheme) -> Call:
    where = [scheme.where] if scheme.where else []
    name = f"presets.auth.{scheme.kind.replace('-', '_')}"
    return Call(name, *where, scopes=list(scheme.scopes) or None)


def hook(signing: Signing) -> str:
    steps: list[tuple[str, Any]] = []
    for scheme, own in zip(signing, _fields_by_scheme(signing), strict=True):
        # A field's name has been reduced to letters, digits and underscores.
        steps.append(("secret = ", Name(f'data.params["{own[0]}"]')))
        place, value = scheme.where, "secret"
        if scheme.kind == "basic":
            steps.append(("secret += ", Name('":" + data.params.get("password", "")')))
            steps.append(("secret = ", Name("utils.text.to_base64(secret)")))
        if scheme.kind in ("basic", "bearer"):
            place, value = "Authorization", f'"{scheme.kind.title()} " + secret'
        elif scheme.kind == "cookie":
            others = Name('request.headers.get("Cookie")')
            pair = Name(literal(f"{scheme.where}=") + " + secret")
            steps.append(("cookies = ", [others, pair]))
            place, value = "Cookie", '"; ".join([one for one in cookies if one])'
        method = "with_query" if scheme.kind == "query" else "with_header"
        steps.append(("request = ", Call(f"request.{method}", place, Name(value))))
    return _HOOK.format("".join(statement(start, value, indent=4) for start, value in steps))
