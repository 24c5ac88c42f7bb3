"""An import from end to end. Nothing is written until all of it has been worked out."""

import re
from collections.abc import Sequence
from pathlib import Path

from ferrule.core import Json
from ferrule.core.files import write_whole
from ferrule.core.http import split_url
from ferrule.core.schema import with_shared

from .._names import check_slug
from . import _signing, _source
from ._document import Document
from ._endpoints import Draft, info
from ._folder import Folder
from ._naming import name_operations
from ._operations import Operation, choose, list_operations
from ._report import Imported, ImportReport, Skipped, UnusableError, failure
from ._schemas import Schemas
from ._security import Security
from ._servers import Servers


def import_openapi(
    file: Path | str,
    name: str,
    *,
    project: Path | str = ".",
    base_url: str | None = None,
    auth: str | None = None,
    tags: Sequence[str] = (),
    paths: Sequence[str] = (),
    operations: Sequence[str] = (),
    force: bool = False,
) -> ImportReport:
    """Write `connectors/NAME` from an OpenAPI 3 document, or raise `IMPORT_FAILED`.

    The arguments are the options of `ferrule import openapi`. A file that has been edited since
    an earlier import is left alone and listed in the report, unless `force` is set.
    """
    if re.match("https?:", str(file)):
        raise failure("an import fetches nothing. Download the document, and name that file.")
    folder = Folder(_home(Path(project), name), force)
    document = Document(Path(file))
    try:
        every, skipped = list_operations(document)
    except UnusableError as error:
        raise failure(str(error)) from None
    if not every:
        raise _nothing_to_import(document, skipped)
    chosen = choose(every, tags, paths, operations)
    # Names and the provider's settings come from the whole document, so no filter changes them.
    names = name_operations(every, folder.names)
    servers = Servers(document, every, base_url)
    security = Security(document, every, servers.base_url, auth)
    schemas = Schemas(document)
    drafts = _drafts(document, schemas, security, servers, chosen, skipped)

    root = document.root
    meta = info(root.at("info"), "title", name, [], root.at("externalDocs"))
    files = {
        "provider.py": _source.provider(name, meta, servers.base_url, security.usual),
        "billing.py": _source.billing(f"{name}#{one.endpoint}" for one in names.values()),
    }
    imported = []
    for draft in drafts:
        own = names[draft.operation.key]
        full_id, place = f"{name}#{own.endpoint}", f"endpoints/{own.folder}/endpoint.py"
        files[place] = _source.endpoint(draft, full_id, servers.base_url, security.usual)
        imported.append(Imported(full_id, draft.operation.key, place, draft.paging is not None))
    files["schemas.py"] = _source.schemas(_shared(schemas, drafts, folder, folder.edited(files)))
    edited = list(folder.edited(files))
    written, removed = folder.update(files, names, edited)
    if folder.read("prices.py") is None:
        write_whole(folder.path / "prices.py", _source.PRICES.encode())
        written.append("prices.py")

    signings = dict.fromkeys(draft.signing for draft in drafts)
    urls = [draft.base_url for draft in drafts]
    urls.sort(key=lambda url: url != servers.base_url)
    urls += (one.where.partition("?")[0] for each in signings for one in each if one.is_oauth)
    return ImportReport(
        provider=name,
        folder=str(folder.path),
        imported=imported,
        skipped=skipped,
        not_kept=sorted(document.losses),
        notes=sorted(document.notes),
        written=written,
        removed=removed,
        edited=edited,
        origins=list(dict.fromkeys(split_url(url)[0] for url in urls)),
        variables=list(dict.fromkeys(v for one in signings for v in _signing.variables(name, one))),
    )


def _home(project: Path, name: str) -> Path:
    try:
        check_slug(name)
    except ValueError as rule:
        raise failure(f"{name!r} cannot be a provider's name. {rule}") from None
    for twin in (name.replace("-", "_"), name.replace("_", "-")):
        if twin != name and (project / "connectors" / twin).exists():
            raise failure(f"{name} and {twin} would share their credentials. Choose another name.")
    return project / "connectors" / name


def _drafts(
    document: Document,
    schemas: Schemas,
    security: Security,
    servers: Servers,
    operations: list[Operation],
    skipped: list[Skipped],
) -> list[Draft]:
    drafts = []
    for operation in operations:
        try:
            drafts.append(Draft(document, schemas, security, operation, servers.of(operation)))
        except UnusableError as error:
            skipped.append(Skipped(operation.key, error.place, error.reason))
    if not drafts:
        raise _nothing_to_import(document, skipped)
    schemas.is_input = False
    for draft in drafts:
        draft.read_reply()
    return drafts


def _nothing_to_import(document: Document, skipped: list[Skipped]) -> Exception:
    if not skipped:
        return failure(f"{document.root.at('paths').place}: the document has no operations")
    first = skipped[0]
    return failure(
        f"no operation can be imported. {first.operation}: {first.reason} ({first.place})"
    )


def _shared(
    schemas: Schemas, drafts: list[Draft], folder: Folder, edited: dict[str, str]
) -> dict[str, Json]:
    """Those that the endpoints reach. An edited one may need some that the document has lost."""
    used = [schema for one in drafts for schema in (*one.inputs.values(), one.describes)]
    library = schemas.shared
    kept = "".join(text for name, text in edited.items() if name.startswith("endpoints/"))
    if references := re.findall(r"#/\$defs/[\w.-]+", kept):
        used += [{"$ref": reference} for reference in references]
        if "schemas.py" not in edited and (earlier := folder.read("schemas.py")):
            library = _source.schemas_in(earlier) | library
    return dict(with_shared({"anyOf": used}, library.get).get("$defs", {}))
