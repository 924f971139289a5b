"""The CEL rules of custom kinds."""

from e2e.conformance import case
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import (
    INTEGER,
    Json,
    array,
    mapping,
    record,
    ruled,
    widget,
)
from e2e.conformance.session import Session

_TEXT = {"type": "string", "maxLength": 40}
_SPEC = record(
    i=INTEGER,
    n={"type": "number"},
    s=_TEXT,
    absent=_TEXT,
    l=array(INTEGER) | {"maxItems": 5},
    set=array(INTEGER, "set") | {"maxItems": 5},
    m=mapping(INTEGER) | {"maxProperties": 5},
    either={"x-kubernetes-int-or-string": True},
    t={"type": "string", "format": "date-time"},
    d={"type": "string", "format": "duration"},
    namespace=_TEXT,
    **{"a-b": INTEGER},
)
_VALUE = {
    "i": 7,
    "n": 2,
    "s": "Ab,c",
    "l": [3, 1, 2],
    "set": [1, 2],
    "m": {"a": 1},
    "either": "5%",
    "t": "2020-01-02T03:04:05Z",
    "d": "90m",
    "namespace": "n",
    "a-b": 1,
}


@case.table(
    {
        "arithmetic": [
            "-self.i / 2 == -3",
            "-self.i % 4 == -3",
            "self.n / 4.0 == 0.5",
            "self.i > self.n",
            "1 + 2 * 3 == self.i",
            "0x10 == 16",
        ],
        "errors": [
            "self.i / 0 == 1",
            "self.absent == ''",
            "self.l[3] == 1",
            "self.m['z'] == 1",
            "self.either > 1",
            "self.i * 9223372036854775807 > 0",
            "int(self.s) == 1",
        ],
        "logic": [
            "self.absent == '' || true",
            "self.absent == '' && false",
            "has(self.absent) ? false : true",
            "!has(self.m.z)",
            "'a' in self.m",
            "4 in self.l",
        ],
        "macros": [
            "self.l.all(x, x > 1)",
            "self.l.exists_one(x, x > 2)",
            "self.l.filter(x, x > 1) == [3, 2]",
            "self.l.map(x, x > 1, x * 2) == [6, 4]",
            "self.m.exists(k, self.m[k] == 1)",
            "self.l.all(i, v, i < 3)",
        ],
        "strings": [
            "self.s.split(',') == ['Ab', 'c']",
            "self.s.lowerAscii().startsWith('ab')",
            r"self.s.matches(r'^\w+$')",
            "self.s.substring(1, 2) == 'b'",
            "self.s.indexOf('c') == 3",
            "self.s.find('[a-z]+') == 'b'",
            "'%s=%d'.format([self.s, self.i]) == 'Ab,c=7'",
            r"size('é\n') == 2",
        ],
        "lists": [
            "self.l.isSorted()",
            "self.l.sum() == 6",
            "self.l.max() == 3",
            "self.set == [2, 1]",
            "self.l == [1, 2, 3]",
            "sets.contains(self.l, self.set)",
        ],
        "optionals": [
            "self.?absent.orValue('x') == 'x'",
            "self.?s.hasValue()",
            "self.m[?'z'].or(self.m[?'a']).value() == 1",
            "[?self.?absent].size() == 0",
            "self.?i.optMap(x, x + 1) == optional.of(8)",
        ],
        "names-and-types": [
            "self.a__dash__b == 1",
            "self.__namespace__ == 'n'",
            "type(self.either) == string",
            "type(self.n) == double",
            "string(self.i) == '7'",
        ],
        "time": [
            "self.d > duration('1h')",
            "self.t + self.d == timestamp('2020-01-02T04:34:05Z')",
            "self.t.getFullYear() == 2020",
            "self.d.getMinutes() == 90",
        ],
        "kubernetes": [
            "quantity('1Gi').isGreaterThan(quantity('1G'))",
            "isQuantity(self.s)",
            "quantity('1k').add(1).asInteger() == 1001",
            "url('https://a:1/b').getHost() == 'a:1'",
            "isURL(self.s)",
            "cidr('10.0.0.0/8').containsIP('10.1.1.1')",
            "isIP('1.2.3')",
            "format.dns1123Label().validate(self.s).hasValue()",
        ],
    }
)
def case_expressions(s: Session, expressions: list[str]) -> None:
    """Each comes with its negation, so the answer names the one of the two that is false."""
    path = samples.install(s, ruled(_SPEC, *expressions, *(f"!({each})" for each in expressions)))
    s.post(path, widget(s, _VALUE))


def case_messages(s: Session) -> None:
    members: list[Json] = [
        {"message": " plain "},
        {"messageExpression": "'i is ' + self.s"},
        {"messageExpression": "self.absent", "message": "fallback"},
        {"fieldPath": ".m['a.b']"},
        {"fieldPath": ".i", "reason": "FieldValueForbidden"},
        {"reason": "FieldValueRequired"},
        {"reason": "FieldValueDuplicate"},
    ]
    path = samples.install(s, ruled(_SPEC, *({"rule": "false"} | each for each in members)))
    s.post(path, widget(s, _VALUE))


def case_places(s: Session) -> None:
    positive = ruled(INTEGER, "self > 0")
    spec = record(
        l=ruled(array(positive), "size(self) > 1"),
        m=mapping(positive),
        s=ruled(_TEXT, "self != 'x'"),
        i=INTEGER | {"minimum": 1},
        n=ruled({"type": "number"}, "self > 1.0"),
        b=ruled({"type": "boolean"}, "self"),
    )
    root = ruled(record(spec=spec), "self.metadata.name.size() < 3 && self.kind == 'Widget'")
    s.install_crd(samples.crd(s, samples.version(root)))
    path = f"{s.group}/v1/widgets?dryRun=All"
    for each in (
        {"l": [0]},
        {"m": {"a": 0}},
        {"s": "x", "i": 0},
        {"s": "x", "i": "a"},
        {"n": 0.5},
        {"b": False},
    ):
        s.post(path, widget(s, each))
    s.post(path, widget(s, {}, metadata={"name": "long"}))


def case_transitions(s: Session) -> None:
    item = record(name=_TEXT, size=ruled(INTEGER, "self >= oldSelf")) | {"required": ["name"]}
    spec = record(
        fixed=ruled(_TEXT, {"rule": "self == oldSelf", "message": "is immutable"}),
        items=array(item, "map", "name") | {"maxItems": 5},
        first=ruled(INTEGER, {"rule": "oldSelf.hasValue() || self == 0", "optionalOldSelf": True}),
    )
    path = samples.install(s, spec)
    s.post(path, widget(s, {"first": 1}))
    s.quiet.post(path, widget(s, {"first": 0, "fixed": "a", "items": [{"name": "a", "size": 2}]}))
    for change in (
        {"fixed": "b"},
        {"items": [{"name": "b", "size": 0}, {"name": "a", "size": 1}]},
        {"first": 1, "fixed": None},
        {"fixed": "b"},
    ):
        s.patch(f"{path}/a", {"spec": change}, pick=samples.content)
