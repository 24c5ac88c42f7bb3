"""Recognises a failure that came with a status of success, and must not pass for an empty list."""

import re

from ferrule.core import EndpointDoc, Json, Paging, jsonpath
from ferrule.core.paging_names import normalize

from ._page_contents import Page, item_arrays, value_at
from ._page_repeats import item_id

_SUCCESS_FLAGS = ("ok", "success")
_ERROR_FIELDS = ("error", "errors", "errcode", "errorcode", "errormessage")
_STATUS_FIELDS = ("status", "stat")
_FAILED_STATUSES = ("error", "fail", "failed", "failure")
_NO_ERROR = ("0", "false", "none", "ok", "success")
# Text that begins so is a web page, or JSON that did not parse.
_MARKUP_OR_JSON = re.compile(r"\ufeff?\s*(<!doctype html|<html|[\[{])", re.IGNORECASE)


def is_failure(page: Page, doc: EndpointDoc, paging: Paging) -> bool:
    """Whether a page is an error, or has no items and shows that the vendor could not give them."""
    if page.is_error or not 200 <= page.status < 300:
        return True
    output = page.output
    if isinstance(output, str):
        return not doc.output.text and _MARKUP_OR_JSON.match(output) is not None
    if has_items(output, paging):
        return False
    if page.status == 202 and not doc.lifecycle:
        return True
    if not isinstance(output, dict):
        return False
    ignored = {jsonpath.steps(place) for place in paging.ignore if place.startswith("$")}
    return any(
        _reports_an_error(normalize(name), value)
        for name, value in output.items()
        if (name,) not in ignored
    )


def has_items(output: Json, paging: Paging) -> bool:
    """Whether a reply holds at least one item."""
    if paging.items is not None:
        items = value_at(output, jsonpath.steps(paging.items))
        return isinstance(items, list) and bool(items)
    # An object with an id, such as a job that has failed, is an item itself.
    return any(item_arrays(output).values()) or item_id(output) is not None


def _reports_an_error(name: str, value: Json) -> bool:
    if name in _SUCCESS_FLAGS:
        return value is False
    if name in _STATUS_FIELDS:
        return isinstance(value, str) and value.lower() in _FAILED_STATUSES
    if name not in _ERROR_FIELDS:
        return False
    # Some vendors send an error with blank members beside every success.
    parts = value.values() if isinstance(value, dict) else [value]
    return any(part and str(part).lower() not in _NO_ERROR for part in parts)
