"""An embedded Kubernetes cluster that runs training jobs."""

from fake_apiserver._cluster import FakeCluster
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server.request_log import ApiRequest

__all__ = ["ApiFault", "ApiRequest", "FakeCluster"]
