"""The case files of this area."""

from e2e.conformance.cases.schema import (
    custom_objects,
    decoding,
    definitions,
    ownership,
    patches,
    rules,
)

MODULES = (decoding, patches, ownership, definitions, custom_objects, rules)
