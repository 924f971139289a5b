"""Kinds that configure machinery which the fake lacks: admission hooks and device allocation."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_DEVICE_ALLOCATION = "dynamic resource allocation: no device will be allocated"


class WebhookConfigurations(base.BuiltIn):
    unmodelled = "admission webhooks: none will be called"
    columns = tables.columns(*tables.integers("Webhooks"), "Age")

    def default(self, obj: Object) -> None:
        for webhook in obj.get("webhooks", ()):
            base.fill(webhook, failurePolicy="Fail", matchPolicy="Equivalent", timeoutSeconds=10)
            base.fill(webhook, namespaceSelector={}, objectSelector={})
            if obj.get("kind") == "MutatingWebhookConfiguration":
                webhook.setdefault("reinvocationPolicy", "Never")
            if "service" in webhook["clientConfig"]:
                webhook["clientConfig"]["service"].setdefault("port", 443)
            for rule in webhook.get("rules", ()):
                rule.setdefault("scope", "*")

    def check(self, obj: Object) -> checks.Errors:
        for webhook, path in checks.each(obj, "webhooks", ""):
            yield from checks.present(webhook, path, "name")
            policy = webhook["failurePolicy"]
            yield from checks.one_of(f"{path}.failurePolicy", policy, ("Fail", "Ignore"))
            if not webhook.get("sideEffects"):
                yield fields.required(
                    f"{path}.sideEffects", "must specify one of None, NoneOnDryRun"
                )
            if ("url" in webhook["clientConfig"]) == ("service" in webhook["clientConfig"]):
                detail = "exactly one of url or service is required"
                yield fields.required(f"{path}.clientConfig", detail)
            if not webhook.get("admissionReviewVersions"):
                detail = "must specify one of v1, v1beta1"
                yield fields.required(f"{path}.admissionReviewVersions", detail)

    def changes_generation(self, obj: Object, old: Object) -> bool:
        return obj.get("webhooks") != old.get("webhooks")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), len(obj.get("webhooks", ())), tables.age(obj, now)


class DeviceSettings(base.BuiltIn):
    """DeviceClasses and ResourceClaimTemplates."""

    unmodelled = _DEVICE_ALLOCATION
    columns = tables.columns("Age")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), tables.age(obj, now)


class DeviceClaims(base.WithStatus):
    unmodelled = _DEVICE_ALLOCATION
    columns = tables.columns("State", "Age")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        state = "allocated" if "allocation" in obj["status"] else "pending"
        return base.name_of(obj), state, tables.age(obj, now)
