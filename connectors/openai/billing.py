"""List prices in dollars for a million tokens, and what bounds a count of tokens."""

from ferrule.core import Json, Price, Utils, helper

# Input, cached input and output.
_CHAT = {
    "gpt-4.1": ("2.00", "0.50", "8.00"),
    "gpt-4.1-mini": ("0.40", "0.10", "1.60"),
    "gpt-4.1-nano": ("0.10", "0.025", "0.40"),
    "gpt-4o": ("2.50", "1.25", "10.00"),
    "gpt-4o-mini": ("0.15", "0.075", "0.60"),
    "gpt-5": ("1.25", "0.125", "10.00"),
    "gpt-5-mini": ("0.25", "0.025", "2.00"),
    "gpt-5-nano": ("0.05", "0.005", "0.40"),
    "gpt-5.2": ("1.75", "0.175", "14.00"),
    "gpt-5.4-mini": ("0.75", "0.075", "4.50"),
}
_EMBEDDINGS = {"text-embedding-3-small": "0.02", "text-embedding-3-large": "0.13"}

CHAT_PRICES = {
    f"{model}/{kind}-token": Price(dollars=dollars, per=1_000_000)
    for model, rates in _CHAT.items()
    for kind, dollars in zip(("input", "cached-input", "output"), rates, strict=True)
}
EMBEDDING_PRICES = {
    f"{model}/input-token": Price(dollars=dollars, per=1_000_000)
    for model, dollars in _EMBEDDINGS.items()
}


@helper
def most_tokens(value: Json, utils: Utils) -> int:
    """A token is at least one byte, and JSON's own marks outnumber those around a message."""
    return len(utils.text.print_json(value).encode())
