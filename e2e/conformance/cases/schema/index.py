"""The case files of this area."""

from e2e.conformance.cases.schema import (
    custom_objects,
    decoding,
    definitions,
    empties,
    ownership,
    patches,
    precedence,
    rules,
)

MODULES = (decoding, precedence, empties, patches, ownership, definitions, custom_objects, rules)
