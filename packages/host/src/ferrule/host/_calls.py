"""One blocking call by the operator, through a host that lasts as long as the call."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

import msgspec

from ferrule.core import ErrorCode, FerruleError, RunInput, jsonvalue
from ferrule.core.files import write_whole
from ferrule.engine import RecordingTransport

from ._access import Access
from ._blocking import block
from ._ledger import RunRow
from ._offline import has_history
from ._runs import Carrier, Host, Order
from ._tenants import Caller
from ._wire import Run, RunError

_T = TypeVar("_T")
_OnProgress: TypeAlias = Callable[[Run], object] | None


def operate(
    access: Access | None, act: Callable[[Host, Caller], Awaitable[_T]], *, stops_jobs: bool = True
) -> _T:
    """Ctrl-C lets a request finish and stops a job. A second Ctrl-C leaves them unresolved."""

    async def hosted() -> _T:
        async with Host(access, stops_at_exit=lambda doc: stops_jobs) as host:
            return await act(host, await host.operator())

    return block(hosted())


async def _to_its_end(host: Host, caller: Caller, admitted: Carrier | RunRow) -> Run:
    run = await host.follow(admitted)
    while run.kind == "RUNNING":  # perhaps in a process that then dies, or leaves it
        run = await host.follow(await host.resume(caller, run.run_id), 1)
    return run


def _decoded(run: Run, access: Access | None) -> Run:
    if isinstance(run.output, msgspec.Raw):
        catalog = (access or Access()).catalog
        exact = catalog.has(run.endpoint) and catalog.seal(run.endpoint).doc.output.exact_numbers
        run = msgspec.structs.replace(run, output=jsonvalue.decode(bytes(run.output), exact=exact))
    if run.error:
        raise RunError(run)
    return run


def run(
    endpoint_id: str,
    input: RunInput | None = None,
    access: Access | None = None,
    *,
    wait: bool = True,
    idempotency_key: str | None = None,
    retry_of: str | None = None,
    on_progress: _OnProgress = None,
) -> Run:
    """Call an endpoint through the ledger. Without `wait`, a job is left for `resume` or `stop`.

    A run that fails after its admission is a `RunError`. For many calls, keep a `Host` open.
    """
    order = Order(endpoint_id, input, idempotency_key, retry_of, on_progress)

    async def call(host: Host, caller: Caller) -> Run:
        admitted = await host.admit(caller, order)
        return await (_to_its_end(host, caller, admitted) if wait else host.follow(admitted))

    return _decoded(operate(access, call, stops_jobs=wait), access)


def resume(run_id: str, access: Access | None = None, *, on_progress: _OnProgress = None) -> Run:
    """Wait for a job, and poll it here unless another process does."""

    async def call(host: Host, caller: Caller) -> Run:
        return await _to_its_end(host, caller, await host.resume(caller, run_id, on_progress))

    return _decoded(operate(access, call), access)


def stop(run_id: str, access: Access | None = None) -> Run:
    async def call(host: Host, caller: Caller) -> Run:
        while (run := await host.stop(caller, run_id, 1)).kind == "RUNNING":
            await host.until_idle()
        return run

    return _decoded(operate(access, call), access)


def record(
    endpoint_id: str,
    name: str,
    input: RunInput | None = None,
    access: Access | None = None,
    *,
    force: bool = False,
    on_progress: _OnProgress = None,
) -> tuple[Run, Path]:
    """Make a real call and keep it as the fixture `name`.

    The fixture is written even if a hook then fails, so that mending it costs no second call.
    """
    access = access or Access()
    catalog = access.catalog
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        message = f"{name!r} cannot name a fixture: use letters, digits, `.`, `-` and `_`"
        raise FerruleError(ErrorCode.BAD_FIXTURE, message)
    file = catalog.fixture_folders(endpoint_id)[0] / f"{name.removesuffix('.json')}.json"
    if file.exists() and not force:
        raise FerruleError(ErrorCode.FILE_ERROR, f"{file} exists. Use another name, or --force.")
    # Find out now, and not after paying, that the folder cannot be written.
    write_whole(probe := file.with_name(f".{file.name}"), b"")
    probe.unlink()

    doc = catalog.seal(endpoint_id).doc

    async def call(host: Host, caller: Caller) -> Run:
        owned, window = [], access.window()
        for resource in sorted(
            {b.id for b in doc.resources.gated().values()} if doc.resources else ()
        ):
            owned += await window.owned(resource)
        async with RecordingTransport(
            origins=access.origins,
            credentials=host.vendors.credentials(caller, doc.provider),
            max_reply_bytes=catalog.settings.max_reply_bytes,
        ) as transport:
            order = Order(endpoint_id, input, on_progress=on_progress, transport=transport)
            carrier = await host.admit(caller, order)
            assert isinstance(carrier, Carrier)
            try:
                await host.until_idle()
            finally:
                await host.drain()
                if carrier.run.kind == "COMPLETED" or transport.calls:
                    run_id = carrier.row.id if has_history(doc) else None
                    write_whole(file, transport.fixture(input or RunInput(), run_id, owned))
        return carrier.run

    return _decoded(operate(access, call), access), file
