from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, field

from ferrule.core import NumberedPages

Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Ids = Annotated[
    list[Id], Meta(min_length=1, max_length=1000, extra_json_schema={"uniqueItems": True})
]


class Character(Struct, forbid_unknown_fields=True):
    character_id: Id


class Corporation(Struct, forbid_unknown_fields=True):
    corporation_id: Id


class Page(Struct, forbid_unknown_fields=True):
    page: Annotated[int, Meta(ge=1)] = 1


class Conditional(Struct, forbid_unknown_fields=True):
    etag: str | UnsetType = field(default=UNSET, name="If-None-Match")


#: A short page is not the last. Pages from two fillings of ESI's cache repeat and lose rows.
PAGES = NumberedPages(
    param="$.queryParams.page", total_pages="X-Pages", constant=("Last-Modified", "X-Pages")
)
