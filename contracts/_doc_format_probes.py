"""How a doc is written and hashed, which its schema does not show."""

import json

import msgspec

from ferrule.core import EndpointDoc, doc_hash, jsonvalue

_HOOK = {"$fn": {"key": "sha256:" + "0" * 64}}
_DOC = {
    "id": "acme#search",
    "provider": "acme",
    "minEngineVersion": "0.1.0",
    "hash": "",
    "meta": {"displayName": "Search", "summary": "Finds é."},
    "request": {"method": "GET", "url": "https://api.acme.example/search", "timeoutMs": 1000},
    "auth": {"inject": _HOOK, "credentials": []},
    "input": {"queryParams": {"maximum": 2**64, "minimum": 1.0}},
    "output": {},
    "usage": {"consolidate": _HOOK, "prices": {"call": {"dollars": "0.50"}}},
}


def a_doc_is_written_like_this() -> object:
    return json.dumps(
        json.loads(jsonvalue.encode(msgspec.convert(_DOC, EndpointDoc))), sort_keys=True
    )


def and_has_this_hash() -> object:
    return doc_hash(msgspec.to_builtins(msgspec.convert(_DOC, EndpointDoc)))
