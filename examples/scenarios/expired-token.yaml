# The client's token expires, and no new one is accepted.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/expired-token.yaml
version: 1
faults:
  - {effect: expired_token, skip: 3, times: always}
