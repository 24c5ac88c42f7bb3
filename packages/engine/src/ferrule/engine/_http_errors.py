"""What each failure of an HTTP exchange means: how far the request got, and what to tell."""

import zlib

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from ferrule.core import ErrorCode

from ._errors import EngineError, Sent

#: The exceptions that `describe_failure` takes.
HTTP_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError, zlib.error)

_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


def describe_failure(error: Exception, url: URL, timeout_ms: int) -> EngineError:
    """Return our own error. aiohttp's messages quote URLs, which may hold a key or a password."""
    origin = url.origin()
    if isinstance(error, _NEVER_SENT):
        reason = "no connection in time" if isinstance(error, TimeoutError) else "a bad address"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            reason = f"the proxy answered {error.status}"
        elif isinstance(error, aiohttp.ClientConnectorError):
            reason = str(error.os_error)
            if isinstance(error, aiohttp.ClientProxyConnectionError):
                reason = f"at the proxy, {reason}"
        message = f"could not connect to {origin} ({reason}). Nothing was sent."
        return EngineError(ErrorCode.CONNECT_FAILED, message, retriable=True)
    unknown = "The outcome is unknown: the vendor may have acted on the request, and charged."
    if isinstance(error, TimeoutError):
        message = f"{origin} gave no whole reply within {timeout_ms} ms. {unknown}"
        return EngineError(ErrorCode.TIMEOUT, message, sent=Sent.UNKNOWN)
    message = f"the reply from {origin} was missing, cut short or corrupt. {unknown}"
    return EngineError(ErrorCode.CONNECTION_LOST, message, sent=Sent.UNKNOWN)
