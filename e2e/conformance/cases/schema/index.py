"""The case files of this area."""

from e2e.conformance.cases.schema import (
    custom_objects,
    decoding,
    definitions,
    ownership,
    patches,
    precedence,
    rules,
)

MODULES = (decoding, precedence, patches, ownership, definitions, custom_objects, rules)
