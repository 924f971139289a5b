"""An embedded Kubernetes cluster that runs training jobs."""

from fake_apiserver._auth.least_role import LeastRole
from fake_apiserver._changes import ObjectChange
from fake_apiserver._cluster import FakeCluster, load_scenario
from fake_apiserver._preview import preview
from fake_apiserver._scenario.container_rules import Rule
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._scenario.model import (
    Deletion,
    Image,
    Member,
    Nodes,
    Queue,
    Quota,
    Scenario,
    Shortage,
)
from fake_apiserver._scenario.outcomes import (
    Evict,
    Exit,
    FailProbe,
    Hang,
    Kill,
    LoseNode,
    OOMKill,
    Outcome,
    Preempt,
    Print,
    PullError,
    Reject,
    Run,
    SlowPull,
    SlowStart,
)
from fake_apiserver._scenario.replies import Reply
from fake_apiserver._server.request_log import ApiRequest

__all__ = [
    "ApiFault",
    "ApiRequest",
    "Deletion",
    "Evict",
    "Exit",
    "FailProbe",
    "FakeCluster",
    "Hang",
    "Image",
    "Kill",
    "LeastRole",
    "LoseNode",
    "Member",
    "Nodes",
    "OOMKill",
    "ObjectChange",
    "Outcome",
    "Preempt",
    "Print",
    "PullError",
    "Queue",
    "Quota",
    "Reject",
    "Reply",
    "Rule",
    "Run",
    "Scenario",
    "Shortage",
    "SlowPull",
    "SlowStart",
    "load_scenario",
    "preview",
]
