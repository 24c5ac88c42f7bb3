"""Saperly's writes take an idempotency key, with which the engine can send them again."""

from ferrule.core import HttpResult, Json, LiveUtils, Step, helper


@helper
async def write(data: Step, utils: LiveUtils, operation: str, path: str, body: Json) -> HttpResult:
    key = {"Idempotency-Key": f"{data.run.run_id}:{operation}"}
    reply = await utils.http("POST", path, headers=key, body=body)
    if isinstance(reply.body, dict) and reply.body.get("_tag") == "IdempotencyConflict":
        raise RuntimeError("Saperly is still at work on an earlier attempt, which may be charged")
    return reply
