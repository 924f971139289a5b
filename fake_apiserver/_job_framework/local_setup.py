"""What a job kind tells `--local` about its framework."""

import dataclasses
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class LocalSetup:
    """What a framework's container needs under `--local`, beyond what its manifest says.

    Attributes:
        programs: Those that must be on PATH, each with how to get it.
        env: Variables that it gets unless it sets them.
        wrapper: Words that go before its command line.
        own_folders: Paths that must not lead to this machine's files.
    """

    programs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    wrapper: Sequence[str] = ()
    own_folders: Sequence[str] = ()
    hides_cloud_metadata: bool = False
