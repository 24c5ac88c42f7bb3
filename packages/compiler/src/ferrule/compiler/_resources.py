"""From a resource's leaves, or a webhook's, to its doc."""

from typing import Any

from ferrule.core import (
    AuthDoc,
    EstimatedLine,
    FixedLine,
    MeterDoc,
    ResourceDoc,
    ResourceLifecycleDoc,
    ViewDoc,
    WebhookDoc,
    presets,
)

from ._config import Defaults
from ._intake import values
from ._layers import Layers


def check_resource(layers: Layers) -> None:
    layers.require("request.base_url", "auth.inject")
    if (slug := layers.get("slug")) is not None:
        layers.require_slug("slug", slug)
    card, meters = layers.get("usage"), layers.get("reconcile_usage")
    if card is None or meters is None:
        return
    estimated = {name for name, line in card.lines.items() if isinstance(line, EstimatedLine)}
    for name in sorted(estimated - meters.keys()):
        message = f"the estimated line {name!r} has no meter"
        layers.report("usage", message, "Add a `Meter` for it to `reconcile_usage`.")
    for name in sorted(meters.keys() - estimated):
        message = f"the meter {name!r} belongs to no estimated line"
        layers.report("reconcile_usage", message, "Remove it, or add an `EstimatedLine`.")


def check_webhooks(layers: Layers) -> None:
    """Those of a resource or, where `layers` has nothing of its own, of the provider."""
    for slug, leaves in _webhooks(layers).items():
        layers.require_slug("webhooks", slug)
        layers.require("request.base_url", *["auth.inject"] * ("subscribe" in leaves))
        if layers.own and "subscribe" not in leaves:
            layers.intake.problems.add(
                leaves["route"].site,
                f"the webhook {slug!r} is on a resource, so it needs `subscribe`",
                "Add the hook, or move the webhook to the provider and register it by hand.",
            )


def _webhooks(layers: Layers) -> dict[str, Any]:
    return (layers.own or layers.provider)["webhooks"].value or {}


def webhook_docs(layers: Layers, owner: str, defaults: Defaults) -> dict[str, WebhookDoc]:
    docs = {}
    for slug, leaves in sorted(_webhooks(layers).items()):
        if "subscribe" in leaves:
            auth = layers.auth()
        else:  # it makes no request, so it is given no credential
            inject = layers.intake.hooks.compile(presets.auth.none(), "inject", layers.site)
            assert inject is not None
            auth = AuthDoc(inject=inject, credentials=[])
        docs[slug] = layers.finish(
            WebhookDoc,
            id=f"{owner}@{slug}",
            request=layers.request(defaults, roams="subscribe" in leaves),
            auth=auth,
            output=layers.replies(),
            **values(leaves),
        )
    return docs


def resource_doc(layers: Layers, resource_id: str, defaults: Defaults) -> ResourceDoc:
    get = layers.get
    lines = get("usage").lines.values()
    units = {(line if isinstance(line, FixedLine) else line.price).consumes.unit for line in lines}
    return layers.finish(
        ResourceDoc,
        id=resource_id,
        request=layers.request(defaults),
        auth=layers.auth(),
        output=layers.replies(),
        data=get("data"),
        lifecycle=ResourceLifecycleDoc(
            verify=get("lifecycle.verify"),
            release=get("lifecycle.release"),
            refresh=get("lifecycle.refresh"),
        ),
        usage=get("usage"),
        prices={u: price for u, price in layers.merged("usage.prices").items() if u in units},
        reconcile_usage={n: MeterDoc(**values(m)) for n, m in get("reconcile_usage").items()},
        views={name: ViewDoc(**values(view)) for name, view in get("views").items()},
        webhooks=webhook_docs(layers, resource_id, defaults),
    )
