"""One definition at a time: each leaf is type-checked and compiled, before any fallback."""

import functools
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from ferrule.core import Definition, Json, Site, jsonpath, jsonvalue
from ferrule.core.schema import Schema, SchemaError, with_shared

from ._auth import credential_fields
from ._hooks import Hooks
from ._problems import Problems
from ._shapes import schema_of
from ._sources import Sources
from ._values import checked_value, remedy_for


class Leaf(NamedTuple):
    """A compiled value, or None if it was faulty and has been reported."""

    value: Any
    site: Site
    written: Any


#: By dotted name, such as `request.base_url`. A leaf that the author left out is absent.
Leaves: TypeAlias = dict[str, Leaf]


def values(leaves: Leaves) -> dict[str, Any]:
    return {name: leaf.value for name, leaf in leaves.items()}


class _Field(NamedTuple):
    """What a field's annotation says about how to compile it."""

    name: str
    kind: Any
    optional: bool
    #: The class of the section that it is, or of which it is a `container`.
    section: type[Definition] | None
    container: Any
    is_hook: bool
    is_async: bool


@functools.cache
def _fields(cls: type[Definition]) -> list[_Field]:
    found = []
    for field in msgspec.structs.fields(cls):
        kinds = (field.type, *typing.get_args(field.type))
        sections = (k for k in kinds if isinstance(k, type) and issubclass(k, Definition))
        returns = [typing.get_args(k)[1] for k in kinds if typing.get_origin(k) is Callable]
        origin = typing.get_origin(field.type)
        found.append(
            _Field(
                name=field.name,
                kind=field.type,
                optional=field.default is None,
                section=next(sections, None),
                container=origin if origin in (Mapping, Sequence) else None,
                is_hook=bool(returns),
                is_async=any(typing.get_origin(r) is Awaitable for r in returns),
            )
        )
    return [field for field in found if field.name != "site"]


class Intake:
    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._sources = Sources()
        self.hooks = Hooks(self._sources, problems)
        #: The shared schemas of the provider that is being taken in.
        self.shared: Mapping[str, Json] = {}
        self._enforceable: set[tuple[bytes, bool]] = set()

    def leaves(self, definition: Definition, prefix: str = "") -> Leaves:
        leaves: Leaves = {}
        for field in _fields(type(definition)):
            name, value = prefix + field.name, getattr(definition, field.name)
            if value is None and field.optional:
                continue
            site = self._sources.argument(definition.site, field.name)
            if (section := field.section) is None:
                leaves[name] = Leaf(self._compile(name, value, field, site), site, value)
            elif field.container:
                leaves[name] = Leaf(self._entries(name, value, field, site), site, value)
            elif isinstance(value, section):
                leaves |= self.leaves(value, f"{name}.")
            elif value is False and Literal[False] in typing.get_args(field.kind):
                leaves[name] = Leaf(False, site, value)
            else:
                message = f"`{name}` is a {type(value).__name__}"
                self.problems.add(site, message, f"Write `{name}={section.__name__}(...)`.")
                leaves |= {f"{name}.{f.name}": Leaf(None, site, None) for f in _fields(section)}
        return leaves

    def _entries(self, name: str, value: Any, field: _Field, site: Site) -> Any:
        """A list or a dict of sections becomes a list or a dict of their leaves."""
        assert field.section is not None
        if isinstance(value, field.container):
            by_name = isinstance(value, Mapping)
            entries = value if by_name else {str(n): entry for n, entry in enumerate(value)}
            if all(type(k) is str and isinstance(v, field.section) for k, v in entries.items()):
                compiled = {key: self.leaves(entry) for key, entry in entries.items()}
                return compiled if by_name else list(compiled.values())
        form = '{"name": %s(...)}' if field.container is Mapping else "[%s(...)]"
        remedy = f"Write `{field.name}={form % field.section.__name__}`."
        self.problems.add(site, f"`{name}` does not have the right form", remedy)
        return None

    def _compile(self, name: str, value: Any, field: _Field, site: Site) -> Any:
        try:
            if field.is_hook:
                return self.hooks.compile(value, name, site, field.is_async)
            if name == "auth.credentials":
                return credential_fields(value)
            if name == "output.describes":
                return schema_of(value)
            if field.kind is Any:
                return self._schema(value, is_input=name.startswith("input."))
            return checked_value(name, value, field.kind)
        except SchemaError as error:
            for problem in error.problems:
                remedy = "Change the schema: a rule that cannot be enforced is never dropped."
                self.problems.add(site, f"in `{name}`, {problem}", remedy)
        except (ValueError, TypeError, jsonpath.PathError) as error:
            self.problems.add(site, f"`{name}` is not valid: {error}", remedy_for(name))
        return None

    def _schema(self, shape: Any, is_input: bool) -> dict[str, Any]:
        source = with_shared(schema_of(shape), self.shared.get)
        if (key := (jsonvalue.encode(source), is_input)) not in self._enforceable:
            schema = Schema(source)
            if is_input:
                schema.check_defaults()
            self._enforceable.add(key)
        return source
