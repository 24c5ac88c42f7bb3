"""The one way to a vendor: authorize, validate, price, policies, turn, hold, start."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import NamedTuple

from msgspec.structs import replace

from ferrule.core import ErrorCode, FerruleError, RunInput
from ferrule.core.suggest import unknown_id
from ferrule.engine import LoadedEndpoint, ValidInput, offload

from .._accounts.caller import Caller
from .._catalog.evidence import NO_EVIDENCE, OutputCap
from .._catalog.priced_endpoint import InitialHold, PricedEndpoint
from .._fairness.turns import Turn
from .._ledger.budgets import BudgetError
from .._ledger.commands import PlaceHold
from .._ledger.records import ConsentRef, RunRow, new_row
from .._models.responses import Quote
from .budget_fitting import BudgetFitter, HoldSize, highest_cap_within, with_output_cap
from .fixed_parameters import with_fixed_parameters
from .handle import RunHandle, find_run
from .idempotency import Idempotency, idempotency_of, require_same_request
from .order import Order, receiver_of
from .policies import Clearance, admit_under_policies, most_per_call
from .request_record import encode_tags, input_to_keep, request_line
from .run_task import RunTask
from .runtime import HostRuntime
from .stored_objects import size_of_named_objects
from .tenant_view import quote_for_tenant


class Call(NamedTuple):
    """An order that is known to be allowed and well formed."""

    caller: Caller
    order: Order
    priced: PricedEndpoint
    #: The endpoint, bound to the caller's credential and resources.
    endpoint: LoadedEndpoint
    input: ValidInput
    consent: ConsentRef | None
    idempotency: Idempotency
    #: As its run stores them.
    tags: str | None
    #: The size of the vendor's stored objects that the input names, if that is known.
    stored_tokens: int | None = None
    #: The cap on a model's output that is sent, if the caller gave none.
    output_cap: OutputCap | None = None
    #: The terms on which its key's policies let it go, if it has any.
    clearance: Clearance | None = None


async def admit(host: HostRuntime, caller: Caller, order: Order) -> RunHandle:
    """Admit an order and start its run. A refusal is raised, and then nothing was sent.

    If the order repeats an earlier one, the handle is to that run. Cancelling this after the hold
    has been asked for leaves the run going.
    """
    priced = authorize(host, caller, order.endpoint)
    _require_current_rights(host, caller, order, priced)
    if caller.has_policy:
        order = replace(order, input=with_fixed_parameters(caller, priced.doc, order.input))
    call = await _validate(host, caller, order, priced)
    initial_hold = await _price(host, call)
    if initial_hold.evidence is not NO_EVIDENCE:
        call, initial_hold = await _act_on_evidence(host, call, initial_hold)
    await _apply_policies(host, call)
    if caller.has_policy or order.approved_run:
        call, initial_hold = await _fit_to_most_per_call(host, call, initial_hold)
        hold = _hold_command(host, call, initial_hold)

        def start(clearance: Clearance) -> Awaitable[RunHandle]:
            return _start(host, call._replace(clearance=clearance), initial_hold)

        return await admit_under_policies(host, caller, order, priced, call.input, hold, start)
    return await _start(host, call, initial_hold)


async def estimate(
    host: HostRuntime, caller: Caller, endpoint_id: str, input: RunInput | None
) -> Quote:
    """Return the most that a call can use, and cost this caller. Nothing is held or sent."""
    priced = authorize(host, caller, endpoint_id)
    valid = await priced.endpoint.prepare(with_fixed_parameters(caller, priced.doc, input))
    quote = await offload(priced.quote, valid) if valid.is_large else priced.quote(valid)
    return quote_for_tenant(quote, priced) if caller.key else quote


def authorize(host: HostRuntime, caller: Caller, endpoint_id: str) -> PricedEndpoint:
    """Return an endpoint at the caller's prices, or raise `UNKNOWN_ID` or `FORBIDDEN`."""
    snapshot = host.snapshot
    if not snapshot.has(endpoint_id):
        allowed = (doc.id for doc in snapshot.catalog.endpoints() if not caller.denial_reason(doc))
        raise unknown_id("endpoint", endpoint_id, allowed)
    priced = snapshot.endpoint(
        endpoint_id,
        is_own_key=caller.has_own_key(endpoint_id),
        markup_percent=caller.markup_percent,
    )
    if reason := caller.denial_reason(priced.doc):
        raise FerruleError(ErrorCode.FORBIDDEN, reason)
    return priced


def _require_current_rights(
    host: HostRuntime, caller: Caller, order: Order, priced: PricedEndpoint
) -> None:
    if caller.stale_at_ms is not None and caller.stale_at_ms <= host.database.now_ms():
        raise FerruleError(ErrorCode.UNAVAILABLE, "this key's rights have just changed: try again")
    provider = priced.doc.provider
    if provider in caller.disabled_providers and order.budget_policy == "admit":
        raise FerruleError(ErrorCode.FORBIDDEN, f"{provider} is switched off on this host")


async def _validate(
    host: HostRuntime, caller: Caller, order: Order, priced: PricedEndpoint
) -> Call:
    """Check the input, and the connection and the earlier run that the order names."""
    endpoint = host.bind_endpoint(priced, caller, host.locks, order.transport)
    consent = None
    if priced.doc.auth.oauth and priced.doc.auth.consent:
        account = caller.connection_for(priced.doc)
        consent = ConsentRef(account.id, account.grant_revision)
    if order.retry_of is not None:
        await find_run(host, caller, order.retry_of)
    valid = await endpoint.prepare(order.input)
    idempotency = idempotency_of(caller, order, consent)
    tags = encode_tags(order.tags) if order.tags else None
    return Call(caller, order, priced, endpoint, valid, consent, idempotency, tags)


async def _price(host: HostRuntime, call: Call) -> InitialHold:
    """Work out the hold, and see that the ledger has the unit and the prices that it is at."""
    priced = call.priced
    lacking: list[str] = []
    if priced.ensured:
        lacking = await asyncio.to_thread(
            host.resources.lacking, call.caller.tenant, priced.ensured
        )
    if call.input.is_large:
        initial_hold = await offload(priced.initial_hold, call.input, lacking, call.stored_tokens)
    else:
        initial_hold = priced.initial_hold(call.input, lacking, call.stored_tokens)
    if priced.snapshot_id not in host.saved_snapshots:
        await host.save_snapshot(priced)
    return initial_hold


async def _act_on_evidence(
    host: HostRuntime, call: Call, initial_hold: InitialHold
) -> tuple[Call, InitialHold]:
    """Check the stored objects that the estimate found, and apply the operator's output cap."""
    evidence = initial_hold.evidence
    doc = call.priced.doc
    call = call._replace(output_cap=evidence.output_cap)
    if evidence.names_objects:
        size = await size_of_named_objects(host, call.caller, doc, evidence.names_objects)
        call = call._replace(stored_tokens=size)
    settings = host.snapshot.config.providers.get(doc.provider)
    if call.output_cap and settings and settings.max_output_tokens:
        return await _with_output_cap(host, call, settings.max_output_tokens)
    return call, initial_hold if call.stored_tokens is None else await _price(host, call)


async def _with_output_cap(host: HostRuntime, call: Call, tokens: int) -> tuple[Call, InitialHold]:
    assert call.output_cap is not None
    cap = OutputCap(call.output_cap.at, tokens)
    valid = await call.endpoint.prepare(with_output_cap(call.input.input, cap))
    call = call._replace(input=valid, output_cap=cap)
    return call, await _price(host, call)


async def _fit_to_most_per_call(
    host: HostRuntime, call: Call, initial_hold: InitialHold
) -> tuple[Call, InitialHold]:
    """Lower an output cap that the caller did not give, until the key may make the call."""
    most = most_per_call(call.caller.policies_for(call.priced.doc))
    if call.output_cap is None or most is None or initial_hold.bill.amount <= most:
        return call, initial_hold

    async def hold_for(tokens: int) -> int:
        return (await _with_output_cap(host, call, tokens))[1].bill.amount

    is_announced = receiver_of(call.order) is not None
    tokens = await highest_cap_within(most, call.output_cap.tokens, hold_for, is_announced)
    return await _with_output_cap(host, call, tokens) if tokens else (call, initial_hold)


async def _fit_to_budget(
    host: HostRuntime, call: Call, initial_hold: InitialHold, refusal: BudgetError
) -> RunHandle:
    """Try a refused call again, with a lower output cap or once other holds have gone."""

    async def hold_for(tokens: int) -> int:
        return (await _with_output_cap(host, call, tokens))[1].bill.amount

    full = HoldSize(initial_hold.bill.amount, call.output_cap.tokens if call.output_cap else None)
    queue = host.hold_queues.of(call.caller.tenant, call.caller.key)
    with contextlib.closing(BudgetFitter(full, hold_for, receiver_of(call.order), queue)) as fitter:
        while True:
            tokens = await fitter.next_cap(refusal)
            if tokens and call.output_cap and tokens != call.output_cap.tokens:
                call, initial_hold = await _with_output_cap(host, call, tokens)
            turn = await _wait_for_turn(host, call)
            try:
                task, held = _post_hold_and_spawn(host, call, initial_hold, turn)
                return await _handle_once_held(host, call, task, held)
            except BudgetError as error:
                refusal = error


async def _apply_policies(host: HostRuntime, call: Call) -> None:
    """Refuse a call that the host has no room for."""
    tenant = call.caller.tenant
    elsewhere = 0
    if host.scheduler and call.priced.doc.lifecycle:  # a process forgets the jobs it hands off
        count = host.ledger.count_jobs_elsewhere
        elsewhere = await asyncio.to_thread(count, tenant, host.writer.owner)
    _require_serving(host)
    under_way = host.runs_by_tenant[tenant] + host.turns.waiting.get(tenant, 0) + elsewhere
    most = host.snapshot.config.max_runs_per_tenant
    if call.order.budget_policy == "admit" and under_way >= most:
        message = f"{tenant} has {most} runs under way, which is the most at once"
        raise FerruleError(ErrorCode.RATE_LIMITED, message)


def _require_serving(host: HostRuntime) -> None:
    if host.is_draining:
        raise FerruleError(ErrorCode.UNAVAILABLE, "this host is shutting down: try again")


async def _wait_for_turn(host: HostRuntime, call: Call) -> Turn:
    """Wait before the hold, so that a call which was never sent is not unresolved by a crash."""
    tenant = call.caller.tenant
    if call.order.budget_policy != "admit":  # it records what has happened, and cannot be refused
        return Turn(tenant)
    account = tenant if call.priced.price_list.is_own_key else ""
    if call.consent is not None:
        account = call.consent.connection_id
    turn = await host.turns.take(
        tenant,
        call.priced.doc,
        origin=call.priced.origin,
        account=account,
        patience=call.order.patience,
    )
    if host.is_draining:
        turn.cancel()
    _require_serving(host)
    return turn


async def _start(host: HostRuntime, call: Call, initial_hold: InitialHold) -> RunHandle:
    turn = await _wait_for_turn(host, call)
    try:
        task, held = _post_hold_and_spawn(host, call, initial_hold, turn)
        if call.order.awaits_response and call.clearance is None:
            await task.response_ready.wait()
        return await _handle_once_held(host, call, task, held)
    except BudgetError as refusal:
        if call.output_cap is None and receiver_of(call.order) is None:
            raise
        return await _fit_to_budget(host, call, initial_hold, refusal)


def _post_hold_and_spawn(
    host: HostRuntime, call: Call, initial_hold: InitialHold, turn: Turn
) -> tuple[RunTask, asyncio.Future[RunRow]]:
    """Ask for the hold. The run's own task waits for it, so a caller who leaves strands nothing."""
    hold = _hold_command(host, call, initial_hold)
    if call.clearance:
        hold = call.clearance.applied_to(hold)
    handoff = host.workflow_handoff(call.priced.doc, call.order, hold.new)
    task = host.new_run_task(call.priced, call.endpoint, call.order, hold.new, handoff)
    task.turn = turn
    held = host.writer.post(hold)
    host.spawn(task, _start_once_held(host, call, task, held))
    return task, held


async def _start_once_held(
    host: HostRuntime, call: Call, task: RunTask, held: asyncio.Future[RunRow]
) -> None:
    """Make the call, unless its hold is refused or it repeats an earlier run."""
    try:
        row = await held
    except Exception:  # the caller gets it from `held` too
        row = None
    if row is None or row.id != task.row.id:
        task.cancel_turn()
        return
    task.row = row
    output_cap = call.output_cap.tokens if call.output_cap else None
    await host.execute(task, call.caller, task.start(call.input, output_cap))


async def _handle_once_held(
    host: HostRuntime, call: Call, task: RunTask, held: asyncio.Future[RunRow]
) -> RunHandle:
    """Return the handle to the new run or to the one that it repeats, or raise the refusal."""
    if not held.done():
        await asyncio.shield(held)
    row = held.result()
    if row.id == task.row.id:
        return RunHandle(host, call.caller, task)
    require_same_request(call.caller, row, task.row)
    return RunHandle(host, call.caller, row)


def _hold_command(host: HostRuntime, call: Call, initial_hold: InitialHold) -> PlaceHold:
    caller = call.caller
    order = call.order
    flags = initial_hold.flags
    if order.budget_policy == "bill-only":
        flags = (*flags, "bill-only")
    if receiver_of(order) is not None:
        flags = (*flags, "proxied")
    row = new_row(
        host.database.now_ms(),
        caller.tenant,
        caller.key,
        order.endpoint,
        initial_hold.bill,
        snapshot_id=call.priced.snapshot_id,
        state="HELD",
        flags=flags,
        reserved=initial_hold.rent,
        owner=host.writer.owner,
        idempotency_digest=call.idempotency.key_digest,
        request_digest=call.idempotency.request_digest,
        consent=call.consent,
        request_line=request_line(call.priced.doc, call.input.input),
        tags=call.tags,
    )
    days = host.snapshot.config.keep_inputs_days
    return PlaceHold(
        row,
        revision=caller.revision,
        caps=caller.caps,
        kept_input=input_to_keep(order.input, row.admitted_at_ms, days) if days else None,
        unpriced=initial_hold.unpriced,
        forced=order.budget_policy != "admit",
        is_free=initial_hold.is_free,
        checks_tenant=not caller.key and order.delivery is None,
    )
