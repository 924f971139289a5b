# The API server throttles, fails, and loses its reply to the create. The job still succeeds.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/flaky-api.yaml
version: 1
faults:
  - {effect: lost_reply, verb: create, resource: tfjobs}
  - {effect: throttle, verb: list, resource: pods, retry_after: 1}
  - {effect: error, verb: list, resource: tfjobs, code: 503}
