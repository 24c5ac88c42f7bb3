"""Folding a stream's events into the value that `consolidate` reads."""

import stringzilla

from ferrule.core import EndpointDoc, Json, RunInput, StreamEvent

from . import _contracts
from ._errors import EngineError, Sent
from ._linking import LinkedUnit
from ._reply import decode_reply
from ._sse import find_events, is_terminated, parse_event
from ._transport import Reply


class EventFolder:
    """Gives one stream's events to the doc's `fold`, and keeps the state that it returns."""

    def __init__(self, unit: LinkedUnit, doc: EndpointDoc, input: RunInput) -> None:
        assert doc.usage.stream is not None
        self._hook = unit.hooks["usage.stream.fold"]
        self._texts = [text.encode() for text in doc.usage.stream.contains]
        self._exact = doc.output.exact_numbers
        self._input = input
        self._state: Json = None
        # The last state that was a whole payload, and so needs no check.
        self._decoded_state: Json = None
        self.has_state = False
        #: Whether the hook has said that the state holds the whole usage.
        self.is_final = False
        #: The hook's first failure. The events after it are passed on without being folded.
        self.failure: EngineError | None = None

    def can_skip(self, events: bytes) -> bool:
        """Whether the hook has no use for any of these events."""
        if not self._texts:  # the hook then gets every event
            return False
        for text in self._texts:  # noqa: SIM110 - it runs for each event, and `all` is slower
            if stringzilla.contains(events, text):
                return False
        return True

    def feed(self, events: bytes) -> bytes:
        """Fold some whole events, and return them without those that the hook hides."""
        if self.can_skip(events):
            return events
        kept = []
        position = 0
        for start, end in find_events(events, self._texts):
            if self.failure is not None:
                break
            try:
                is_hidden = self._fold(events[start:end])
            except EngineError as error:
                error.sent = Sent.ANSWERED
                self.failure = error
                break
            if is_hidden:
                kept.append(events[position:start])
                position = end
        return b"".join([*kept, events[position:]]) if kept else events

    def state(self) -> Json:
        """Return the latest state, once it is known to be JSON."""
        if self._state is self._decoded_state and not self._hook.may_mutate:
            return self._state
        return self._hook.check_result(_contracts.output, self._state, ())

    def _fold(self, text: bytes) -> bool:
        """Fold one event, and return whether to hide it."""
        event = parse_event(text)
        if event.data is None:
            return False
        payload = decode_reply(Reply(200, {}, event.data), self._exact)
        if not is_terminated(text) and not isinstance(payload, dict | list):
            return False  # the stream ended inside it, so it may be half of anything
        data = StreamEvent(self._input, event.name, payload, self._state)
        result = self._hook.check_result(_contracts.folded, self._hook.run_for_billing(data))
        self._state = result.state
        if result.state is payload:
            self._decoded_state = payload
        self.has_state = True
        self.is_final = self.is_final or result.final
        return result.hide
