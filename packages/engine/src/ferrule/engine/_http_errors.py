"""What each failure of an HTTP exchange means: how far the request got, and what to tell.

aiohttp's own messages are not passed on. They quote URLs, which may hold a key or a password.
"""

import zlib

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from ferrule.core import ErrorCode

from ._errors import EngineError, Sent

#: The exceptions that an exchange can raise.
HTTP_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError, zlib.error)


def describe_connect_failure(error: Exception, origin: URL) -> EngineError:
    """Return our own error for a failure to connect, directly or through a proxy's tunnel."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        reason = f"the proxy answered {error.status}"
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        reason = f"at the proxy, {error.os_error}"
    elif isinstance(error, aiohttp.ClientConnectorError):
        reason = str(error.os_error)
    elif isinstance(error, TimeoutError):
        reason = "no connection in time"
    elif isinstance(error, aiohttp.InvalidURL):
        reason = "a bad address"
    else:
        reason = "the connection broke while it was being made"
    message = f"could not connect to {origin} ({reason}). Nothing was sent."
    return EngineError(ErrorCode.CONNECT_FAILED, message, retriable=True)


def describe_failure(error: Exception, origin: URL, timeout_ms: int) -> EngineError:
    """Return our own error for a request that may have been sent."""
    unknown = "The outcome is unknown: the vendor may have acted on the request, and charged."
    if isinstance(error, TimeoutError):
        message = f"{origin} gave no whole reply within {timeout_ms} ms. {unknown}"
        return EngineError(ErrorCode.TIMEOUT, message, sent=Sent.UNKNOWN)
    message = f"the reply from {origin} was missing, cut short or corrupt. {unknown}"
    return EngineError(ErrorCode.CONNECTION_LOST, message, sent=Sent.UNKNOWN)
