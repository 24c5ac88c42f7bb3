"""From a request body to a media type, an input schema and the styles of its fields."""

import re

from ferrule.core import Json
from ferrule.core.http import body_kind

from ._document import Document, Node
from ._operations import Operation
from ._outlines import Outline
from ._parameters import style_of
from ._printing import Call
from ._schemas import FILE, Schemas

_ONE_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)
_FILE_SCHEMA = {
    "description": "Text, or bytes in base64.",
    "anyOf": [
        {"type": "string"},
        {
            "type": "object",
            "properties": {
                name: {"type": "string"} for name in ("base64", "mediaType", "filename")
            },
            "required": ["base64"],
            "additionalProperties": False,
        },
    ],
}


class Body:
    """`schema` is None where the operation takes no body."""

    def __init__(self, document: Document, schemas: Schemas, operation: Operation) -> None:
        self._document, self._schemas = document, schemas
        self.schema: dict[str, Json] | None = None
        self.content_type: str | None = None
        self.styles: dict[str, Call] = {}
        #: Whether `{}` stands for no body, and so must not be sent.
        self.omits_empty = False
        node = document.resolve(operation.node.at("requestBody"))
        if not (offered := node.at("content").require(dict).members()):
            return
        schema = self._take(min(offered, key=_rank), offered)
        is_required = node.at("required").value
        is_read = operation.method in ("GET", "HEAD")
        if not is_required and self._is_empty(schemas.outline(schema), is_read):
            self.content_type = None
            return
        if (description := node.text("description").strip()) and "description" not in schema:
            schema = {"description": description} | schema
        # Many documents leave `required` out where they mean it, so only a stated `false` counts.
        if is_required is False or (is_read and not is_required):
            outline = schemas.outline(schema)
            may_refuse = outline.stated("required") or outline.stated("minProperties")
            if (may_refuse or outline.types - {"object"}) and not schemas.accepts(schema, {}):
                schema = {"anyOf": [schema, {"type": "object", "maxProperties": 0}]}
                self.omits_empty = True
            self.omits_empty |= is_read
        self.schema = schema

    def _is_empty(self, outline: Outline, is_read: bool) -> bool:
        is_closed = outline.stated("additionalProperties") is False
        has_more = outline.fields or outline.stated("patternProperties")
        return outline.types <= {"object"} and not has_more and (is_closed or is_read)

    def _take(self, media_type: str, offered: dict[str, Node]) -> dict[str, Json]:
        media = self._document.resolve(offered[media_type])
        media_type = media_type.strip() or "application/json"
        schema = self._schemas.convert(media.at("schema"))
        outline, kind = self._schemas.outline(schema), body_kind(media_type)
        is_structured = bool(outline.types - {"string"})
        if "*" in media_type and (kind == "json" or (kind == "raw" and is_structured)):
            media_type, kind = "application/json", "json"
        elif kind == "multipart":  # the engine adds the boundary
            media_type = media_type.partition(";")[0].replace("*", "form-data")
        if not _ONE_TYPE.fullmatch(media_type.replace("*", "any")):
            raise media.unusable(f"{media_type!r} is not a media type")
        self.content_type = None if media_type == "application/json" else media_type
        if kind == "json":
            return schema
        if kind == "raw":
            if is_structured:
                self._document.lose(media, f"a body in {media_type} is sent as given, unchecked")
            is_text = media_type.startswith("text/") and outline.types == {"string"}
            return schema if is_text and not _holds_bytes(outline) else self._file()
        if outline.types and "object" not in outline.types:
            return self._unnamed(media, kind == "multipart" and _holds_bytes(outline))
        files = {}
        for name, field in outline.fields.items():
            encoding = media.at("encoding").at(name)
            stated = encoding.text("contentType").strip()
            stated = stated if _ONE_TYPE.fullmatch(stated) else ""
            is_file = _holds_bytes(field) or _holds_bytes(field.items)
            is_file |= not field.types and bool(encoding.text("contentType"))
            if kind == "multipart" and is_file and body_kind(stated) != "json":
                files[name] = self._files(field, media)
                self.styles[f"body.{name}"] = Call("Style", "file", content_type=stated or None)
            elif style := self._style(encoding, field, stated, kind):
                self.styles[f"body.{name}"] = style
        return dict(self._with(schema, files)) if files else schema or {"type": "object"}

    def _unnamed(self, media: Node, is_file: bool) -> dict[str, Json]:
        """A form that the document describes as one value, such as its encoded text."""
        reason = "this form names no fields, so any are taken"
        self._document.lose(media, reason + ", and its file is sent as `file`" * is_file)
        if not is_file:
            return {"type": "object"}
        self.styles["body.file"] = Call("Style", "file")
        return {"type": "object", "properties": {"file": self._file()}}

    def _style(self, encoding: Node, field: Outline, stated: str, kind: str) -> Call | None:
        if encoding.members().keys() & {"style", "explode", "allowReserved"}:
            return style_of(self._document, encoding, "body", field.types)
        if body_kind(stated) == "json" and field.types != {"string"}:
            return Call("Style", "json", content_type=stated if kind == "multipart" else None)
        if stated and kind == "multipart" and not field.types & {"object"}:
            return Call("Style", "form", content_type=stated)
        inner = field.items.types if field.types == {"array"} else field.types
        if kind == "form" and (not inner or inner & {"array", "object"}):
            return Call("Style", "form", content_type="application/json")
        return None

    def _file(self) -> dict[str, Json]:
        self._schemas.shared[FILE] = _FILE_SCHEMA
        return {"$ref": f"#/$defs/{FILE}"}

    def _files(self, field: Outline, media: Node) -> dict[str, Json]:
        """The schema of a field that is a file, or several."""
        if "object" in field.types:
            self._document.lose(media, "a field that is a file or an object is taken as a file")
        counts = {k: field.stated(k) for k in ("minItems", "maxItems") if field.stated(k)}
        several = {"type": "array", "items": self._file(), **counts}
        schema = several if field.types == {"array"} else self._file()
        if "array" in field.types and len(field.types) > 1:
            schema = {"anyOf": [schema, several]}
        description = field.stated("description")
        return schema | {"description": description} if description else schema

    def _with(self, schema: Json, fields: dict[str, Json]) -> Json:
        """A copy with these fields replaced. A shared schema that has one is written out."""
        if fields.keys().isdisjoint(self._schemas.outline(schema).fields):
            return schema
        out = dict(schema)
        if "$ref" in out:
            target = self._schemas.shared[out.pop("$ref").removeprefix("#/$defs/")]
            if not out:
                return self._with(target, fields)
            out["allOf"] = [target, *out.get("allOf", ())]
        for keyword in {"allOf", "anyOf"} & out.keys():
            out[keyword] = [self._with(arm, fields) for arm in out[keyword]]
        if "properties" in out:
            out["properties"] = {n: fields.get(n, one) for n, one in out["properties"].items()}
        return out


def _rank(media_type: str) -> tuple[int, bool, bool]:
    kind = ("json", "form", "multipart", "raw").index(body_kind(media_type))
    return kind, not media_type.startswith("application/json"), "*" in media_type


def _holds_bytes(outline: Outline) -> bool:
    return any(
        part.get("format") == "binary"
        or ("contentMediaType" in part and "contentEncoding" not in part)
        for part in outline.parts
    )
