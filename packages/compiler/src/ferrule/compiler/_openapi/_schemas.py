"""From a document's schemas to ones that the compiler can enforce.

What cannot be enforced is dropped only so that more passes, never less. Under `not` and `if`
that works backwards, so there a schema is kept exactly or not at all.
"""

import contextlib
import hashlib
import re
from pathlib import PurePosixPath

from ferrule.core import Json
from ferrule.core.schema import Schema, with_shared

from ._document import Document, Node
from ._keywords import NOTES, fault, kept, modernised, or_null
from ._outlines import Outline
from ._report import UnusableError, failure

_IN_PLACE = ("allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas")
_ONE = ("additionalProperties", "contains", "items", "propertyNames", "then", "else")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_MOST_INLINED = 2000

#: The name of the one shared schema that is not the document's.
FILE = "_File"


class _InexactError(Exception):
    pass


class Schemas:
    """Each schema that a reference names is converted once, into `shared`."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.shared: dict[str, Json] = {}
        #: Whether what is converted is enforced, so that a dropped constraint is worth a report.
        self.is_input = True
        self._names: dict[str, str] = {}
        self._taken = {FILE}
        self._sound: set[str] = set()
        self._waiting: list[Node] = []
        self._open: list[str] = []
        self._unions: list[tuple[Node, list[Json]]] = []
        #: While a schema is being kept exactly: how many more of its parts may be written out.
        self._room: int | None = None
        for name, node in document.root.at("components").at("schemas").members().items():
            if list(node.members()) == ["$ref"] and not node.text("$ref").startswith("#"):
                with contextlib.suppress(UnusableError):
                    node = document.target(node)
            self._name(node, name)

    def convert(self, node: Node) -> dict[str, Json]:
        """Its references are `#/$defs/NAME`, and all that they reach is then in `shared`."""
        try:
            schema = self._schema(node, in_place=False)
            while self._waiting:
                self._share(self._waiting.pop())
        except RecursionError:
            raise failure(f"{node.place}: its references are nested too deeply") from None
        while self._unions:
            union, arms = self._unions.pop()
            if self.is_input and not Outline(arms, self.shared).are_disjoint():
                self._drop(union, "`oneOf` is read as `anyOf`, since a value may fit several arms")
        return schema if isinstance(schema, dict) else {} if schema else {"not": {}}

    def outline(self, schema: Json) -> Outline:
        return Outline([schema], self.shared)

    def accepts(self, schema: dict[str, Json], value: Json) -> bool:
        return Schema(with_shared(schema, self.shared.get)).accepts(value)

    def check(self, schema: dict[str, Json]) -> None:
        """Raise the `SchemaError` that a compile would. A shared schema is checked only once."""
        whole = with_shared(schema, lambda name: name in self._sound or self.shared.get(name))
        Schema(whole)
        self._sound.update(whole.get("$defs", ()))

    def _name(self, node: Node, wanted: str = "") -> str:
        if (place := node.place) not in self._names:
            steps = [step for step in node.steps if step != "schema"]
            wanted = wanted or (steps[-1] if steps else PurePosixPath(node.file).stem)
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", wanted) or "_"
            if name in self._taken:
                stem = "" if node.file == self._document.root.file else node.file
                name += "_" + hashlib.sha256(ascii((stem, node.steps)).encode()).hexdigest()[:8]
            self._names[place] = name
            self._taken.add(name)
        return self._names[place]

    def _share(self, node: Node) -> None:
        if (name := self._name(node)) not in self.shared:
            self._open.append(name)
            self.shared[name] = self._schema(node, in_place=True)
            self._open.pop()

    def _drop(self, node: Node, reason: str) -> None:
        if self._room is not None:
            raise _InexactError
        if self.is_input:
            self._document.lose(node, reason)

    def _exactly(self, node: Node) -> Json | None:
        """The schema with its references written out, unless anything would be lost."""
        if self._room is not None:
            return self._schema(node, in_place=False)
        self._room = _MOST_INLINED
        try:
            schema = self._schema(node, in_place=False)
            return None if fault(schema) else schema
        except (_InexactError, RecursionError, ValueError):
            return None
        finally:
            self._room = None

    def _schema(self, node: Node, in_place: bool) -> Json:
        """`in_place` is whether it applies to the same value as the shared schema it is in."""
        if self._room is not None:
            if not self._room:
                raise _InexactError
            self._room -= 1
        if isinstance(node.value, bool):
            return node.value
        if not isinstance(node.value, dict):
            if node.value is not None:
                self._drop(node, "this is not a schema")
            return {}
        given = modernised(node.value)
        if "$ref" in given and self._document.version.startswith("3.0"):  # it ignores the rest
            given = {k: v for k, v in given.items() if k in NOTES or k in ("$ref", "nullable")}
        is_nullable = given.pop("nullable", None) is True or any(
            part.at("nullable").value is True and part.value.keys() <= NOTES | {"nullable"}
            for part in node.at("allOf").entries()
        )
        out: dict[str, Json] = {}
        for keyword, value in given.items():
            for key, part in self._keyword(node, keyword, value, in_place).items():
                if key not in out:
                    out[key] = part
                elif key == "allOf":
                    out[key] += part
                else:
                    out.setdefault("allOf", []).append({key: part})
        self._mend(node, out)
        return or_null(out) if is_nullable else out

    def _keyword(self, node: Node, keyword: str, value: Json, in_place: bool) -> dict[str, Json]:
        child = node.at(keyword)

        def sub(part: Node) -> Json:
            return self._schema(part, in_place and keyword in (*_IN_PLACE, "dependencies"))

        if keyword == "$ref":
            return self._reference(node, in_place)
        if keyword in ("not", "if"):
            if (exact := self._exactly(child)) is not None:
                return {keyword: exact}
            self._drop(node, f"`{keyword}` holds something that cannot be enforced")
        elif keyword == "items" and isinstance(value, list):
            return {"prefixItems": list(map(sub, child.entries()))} if value else {}
        elif keyword == "additionalItems":
            return {"items": sub(child)} if node.at("items").entries() else {}
        elif keyword in (*_ONE, *_UNEVALUATED):
            return {keyword: sub(child)}
        elif keyword in _MANY and child.entries():
            arms = list(map(sub, child.entries()))
            if keyword == "oneOf" and self._room is None and not all(map(_only_requires, arms)):
                self._unions.append((node, arms))
                return {"anyOf": arms}
            return {keyword: arms}
        elif keyword in _NAMED and isinstance(value, dict):
            return {keyword: {name: sub(part) for name, part in child.members().items()}}
        elif keyword == "dependencies" and isinstance(value, dict):
            lists = {name: part for name, part in value.items() if isinstance(part, list)}
            others = {n: sub(part) for n, part in child.members().items() if n not in lists}
            required = self._keyword(node, "dependentRequired", lists, in_place) if lists else {}
            return required | ({"dependentSchemas": others} if others else {})
        elif keyword in (*_MANY, *_NAMED):
            if value:
                self._drop(node, f"`{keyword}` is malformed")
        elif keyword == "minContains" and type(value) is int and value in (0, 1):
            return {keyword: value}
        else:
            return kept(keyword, value, lambda reason: self._drop(node, reason))
        return {}

    def _reference(self, node: Node, in_place: bool) -> dict[str, Json]:
        try:
            if not node.text("$ref"):
                raise node.unusable("`$ref` is not text")
            target = self._document.target(node)
        except UnusableError as error:
            self._document.lose(node, error.reason)
            self._drop(node, error.reason)
            return {}
        if self._room is not None:
            return {"allOf": [self._schema(target, in_place=False)]}
        name = self._name(target)
        if not in_place:
            self._waiting.append(target)
        elif name in self._open:
            self._drop(node, "`$ref` leads back to itself without end")
            return {}
        else:
            self._share(target)
        return {"$ref": f"#/$defs/{name}"}

    def _mend(self, node: Node, out: dict[str, Json]) -> None:
        """The keywords whose meaning depends on others."""
        if "if" not in out:
            out.pop("then", None)
            out.pop("else", None)
        for pattern in list(out.get("patternProperties", ())):
            if reason := fault({"patternProperties": {pattern: True}}):
                self._drop(node, reason)
                del out["patternProperties"][pattern]
                out["additionalProperties"] = True  # or it would judge the pattern's members
        if self._room is not None:
            return
        has_parts = not out.keys().isdisjoint(("$ref", "if", "contains", *_IN_PLACE))
        for keyword in _UNEVALUATED:
            if keyword in out and has_parts and self._exactly(node) is None:
                self._drop(node, f"`{keyword}` cannot be enforced beside these other keywords")
                del out[keyword]
        if "required" in out or "allOf" in out:
            self._release_read_only(node, out)

    def _release_read_only(self, node: Node, out: dict[str, Json]) -> None:
        """A property that only the vendor writes is required only in replies."""
        parts = self._parts(node)
        for holder in (out, *out.get("allOf", ())):
            if not isinstance(holder, dict) or "required" not in holder:
                continue
            holder["required"] = [
                name
                for name in holder["required"]
                if not any(
                    one.at("readOnly").value is True
                    for part in parts
                    for one in self._parts(part.at("properties").at(name))
                )
            ]
            if not holder["required"]:
                del holder["required"]

    def _parts(self, node: Node) -> list[Node]:
        found, seen = [node], set()
        for part in found:  # it grows as it is read
            if isinstance(part.value, dict) and id(part.value) not in seen:
                seen.add(id(part.value))
                found += part.at("allOf").entries()
                if part.text("$ref"):
                    with contextlib.suppress(UnusableError):
                        found.append(self._document.target(part))
        return found


def _only_requires(arm: Json) -> bool:
    """Such arms say "one of these fields and not both", which is meant as it is written."""
    return isinstance(arm, dict) and arm.keys() - NOTES - {"type"} == {"required"}
