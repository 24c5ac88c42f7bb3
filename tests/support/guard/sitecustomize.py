"""Refuses any connection or name look-up beyond loopback.

conftest.py installs it in the test process, and puts this folder on PYTHONPATH so that every
Python child installs it too. A refusal is also written to the file that LOOPBACK_GUARD_LOG names,
since one in a background task or a child may never reach the test.
"""

import ipaddress
import os
import sys
from pathlib import Path


class NotLoopbackError(BaseException):
    """Not an Exception, so that no error handling in the product can swallow it."""


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0] if isinstance(args[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if not _is_loopback(host):
        message = f"tests reach loopback only, not {host!r}"
        if log := os.environ.get("LOOPBACK_GUARD_LOG"):
            with Path(log).open("a", encoding="utf-8") as file:
                print(message, file=file)
        raise NotLoopbackError(message)


sys.addaudithook(_audit)
