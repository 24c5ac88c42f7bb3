"""A stand-in for a vendor whose refresh tokens can each be used once."""

import threading
from urllib.parse import parse_qsl

ENVIRONMENT = {
    "ACME_CREDENTIALS_CLIENT_ID": "the client",
    "ACME_CREDENTIALS_CLIENT_SECRET": "the-secret/0123",
    "ACME_CREDENTIALS_REFRESH_TOKEN": "refresh-token-0",
}


class Issuer:
    def __init__(self, server):
        self.server, self.issued, self.expires_in = server, 0, 3600
        #: The forms that it was sent, and what to do in place of the next answers.
        self.forms, self.mishaps = [], []
        self.lock = threading.Lock()
        server.behave = self._serve

    def _serve(self, handler, seen):
        if not seen.target.endswith("/token"):
            is_valid = seen.headers["Authorization"] == f"Bearer access-token-{self.issued}"
            echo = [seen.headers["Authorization"], f"refresh-token-{self.issued}"]
            return handler.answer({"results": echo}, 200 if is_valid else 401)
        self.forms.append(form := dict(parse_qsl(seen.body.decode())))
        if self.mishaps:
            return self.mishaps.pop(0)(handler)
        self.server.closing.wait(0.05)  # so that callers overlap
        with self.lock:
            if form.get("refresh_token", latest := f"refresh-token-{self.issued}") != latest:
                return handler.answer({"error": "invalid_grant", "error_description": form}, 400)
            self.issued += 1
        tokens = {f"{kind}_token": f"{kind}-token-{self.issued}" for kind in ("access", "refresh")}
        return handler.answer(tokens | {"token_type": "Bearer", "expires_in": self.expires_in})
