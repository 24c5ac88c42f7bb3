"""Reads a vendor's `prices.json`, which `tools/model_prices.py` writes."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path

import msgspec

from ferrule.core import Price

_TIER_PREFIXES = ("fast-", "flex-", "long-", "peak-", "priority-", "ultrafast-", "us-")


class _Model(msgspec.Struct, rename="camel"):
    #: `#` stands for a digit, and a final `*` for any text.
    names: list[str]
    context_window: int
    max_output: int
    #: A prompt of more tokens than this has the whole call billed at the `long-` rates.
    long_from: int | None
    per_million: dict[str, str]
    per_thousand: dict[str, str]


class PriceFile(msgspec.Struct):
    """One vendor's models, with their limits and their prices in dollars."""

    source: str
    date: str
    fees: dict[str, str]
    models: dict[str, _Model]

    @classmethod
    def beside(cls, module_file: str) -> "PriceFile":
        """Read the `prices.json` in the folder of a module."""
        return msgspec.json.decode(
            Path(module_file).with_name("prices.json").read_bytes(), type=cls
        )

    @property
    def credit(self) -> str:
        """A note that says where the prices came from."""
        return f"The prices are those of {self.date}, from {self.source}."

    def only(self, keeps: Callable[[str], bool]) -> "PriceFile":
        """Return the same file with only the models whose id `keeps` accepts."""
        models = {name: model for name, model in self.models.items() if keeps(name)}
        return msgspec.structs.replace(self, models=models)

    def with_room_for_prompts(self) -> "PriceFile":
        """Return the same file with each default cap at most a quarter of its model's window.

        It is for a vendor that refuses a request whose prompt and cap do not fit together. A cap
        below 4,096 is raised first: it may be borrowed from a classifier, and would cut answers.
        """
        models = {}
        for name, model in self.models.items():
            cap = min(max(model.max_output, 4096), model.context_window // 4)
            models[name] = msgspec.structs.replace(model, max_output=cap)
        return msgspec.structs.replace(self, models=models)

    def prices(self) -> dict[str, Price]:
        """Return the price of every unit."""
        prices = {unit: Price(dollars=dollars) for unit, dollars in self.fees.items()}
        for name, model in self.models.items():
            for per, rates in ((1_000_000, model.per_million), (1000, model.per_thousand)):
                prices |= {f"{name}/{u}": Price(dollars=rates[u], per=per) for u in rates}
        return prices

    def table(self, families: Sequence[str] = (), family_kinds: Sequence[str] = ()) -> str:
        """Return what hooks need to know of the models, for `tokens.find_model`.

        A name that the file lacks, but that begins with one of `families`, is taken for a new
        model of the vendor's, with `family_kinds` of tokens, dearest first.

        It is text because a preset gets a new copy of any list or dict for every call. The first
        line has the prefixes, longest first. Then come each model's names, one to a line, and a
        line with `=`, its id and its facts.
        """
        facts = {"?": f"1050000 32768 0 {' '.join(family_kinds)}"}
        for id, model in self.models.items():
            rates = model.per_million
            kinds = [kind for kind in rates if not kind.startswith(_TIER_PREFIXES)]
            kinds.sort(key=lambda kind: Decimal(rates[kind]), reverse=True)
            limits = f"{model.context_window} {model.max_output} {model.long_from or 0}"
            facts[id] = f"{limits} {' '.join(kinds)}"
        ids = {f"{family}*": "?" for family in families}
        ids |= {name: id for id, model in self.models.items() for name in model.names}
        prefixes = sorted((name[:-1] for name in ids if name[-1] == "*"), key=len, reverse=True)
        lines = [" ".join(prefixes)]
        for id, text in facts.items():
            lines += [name for name in ids if ids[name] == id]
            lines.append(f"={id} {text}")
        return "\n".join(lines) + "\n"
