"""Executed cases, whose answers are in this package's contract manifest."""

from . import Engine, ReplayTransport, credential_variables


def what_is_not_a_unit_is_refused() -> object:
    return Engine(ReplayTransport({})).load(b"{}")


def a_newer_doc_is_refused_whatever_it_holds() -> object:
    return Engine(ReplayTransport({})).load(b'{"doc": {"minEngineVersion": "999.0.0", "x": 1}}')


def a_credential_has_these_variables() -> object:
    return credential_variables("my-vendor", "apiKey")
