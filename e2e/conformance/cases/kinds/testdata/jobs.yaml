plain:
  path: batch/v1/jobs
  object: &job
    spec:
      template: &template
        spec: {restartPolicy: Never, containers: [{name: c, image: "i:1"}]}
  at: [spec]
  create:
    defaults: {}
    parallel: {parallelism: 2}
    labelled: {template: {metadata: {labels: {app: a}}}}
    no-restart-policy: {template: {spec: {restartPolicy: null}}}
    bad-restart-policy: {template: {spec: {restartPolicy: ExitCode}}}
    no-template: {template: null}
    bad-template: {template: {metadata: {labels: {a: "b c"}}, spec: {containers: [{name: C}]}}}
    negative: {parallelism: -1, completions: -1, backoffLimit: -1, activeDeadlineSeconds: -1, ttlSecondsAfterFinished: -1}
    bad-mode: {completionMode: indexed, podReplacementPolicy: x}
    indexed-without-completions: {completionMode: Indexed, parallelism: 2}
    indexed-too-wide: {completionMode: Indexed, completions: 200000, parallelism: 200000, backoffLimitPerIndex: 1}
    indexed-wide: {completionMode: Indexed, completions: 200000, parallelism: 20000}
    per-index: {completionMode: Indexed, completions: 2, backoffLimitPerIndex: 1}
    per-index-unindexed: {backoffLimitPerIndex: 1, maxFailedIndexes: 1}
    too-many-failures: {completionMode: Indexed, completions: 2, maxFailedIndexes: 3}
    managed-by: {managedBy: kueue}
    own-selector: {selector: {matchLabels: {a: b}}}
    manual-selector: {manualSelector: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}
    manual-without-selector: {manualSelector: true}
    own-job-name: {template: {metadata: {labels: {job-name: b}}}}
    failure-defaults: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}}
    failure-restart: {podFailurePolicy: {rules: []}, podReplacementPolicy: TerminatingOrFailed, template: {spec: {restartPolicy: OnFailure}}}
    failure-rules: {podFailurePolicy: {rules: [{}, {action: FailIndex, onExitCodes: {}, onPodConditions: [{type: a, status: x}]}]}}
    failure-codes: {podFailurePolicy: {rules: [{action: Retry, onExitCodes: {operator: In, containerName: x, values: [2, 0, 2]}}]}}
    success-unindexed: {successPolicy: {rules: [{succeededCount: 1}]}}
    success-empty: {completionMode: Indexed, completions: 4, successPolicy: {rules: []}}
    success-rules: {completionMode: Indexed, completions: 4, successPolicy: {rules: [{}, {succeededIndexes: "0-9"}, {succeededIndexes: "1,0"}, {succeededIndexes: x}, {succeededIndexes: "0-1", succeededCount: 5}]}}
named:
  path: batch/v1/jobs
  object: *job
  create:
    long: {metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}
    long-labelled: {metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}, spec: {template: {metadata: {labels: {a: b}}}}}
    dotted: {metadata: {name: a.b}}
    dotted-indexed: {metadata: {name: a.b}, spec: {completionMode: Indexed, completions: 2}}
held:
  path: batch/v1/jobs
  object:
    spec: {suspend: true, managedBy: example.com/queue, template: *template}
  update:
    resized: {spec: {parallelism: 3, backoffLimit: 1}}
    placed: {spec: {template: {spec: {nodeSelector: {a: b}}}}}
    negative: {spec: {parallelism: -1}}
    completions: {spec: {completions: 2}}
    image: {spec: {template: {spec: {containers: [{name: c, image: "i:2"}]}}}}
    mode: {spec: {completionMode: Indexed, managedBy: example.com/other}}
    selector: {spec: {selector: {matchLabels: {a: b}}}}
  status:
    active: {active: 1, ready: 1}
    negative: {active: -1}
    complete-too-soon: {active: 1, conditions: [{type: Complete, status: "True"}]}
    failed-too-soon: {completionTime: "2020-01-01T00:00:00Z", conditions: [{type: Failed, status: "True"}]}
    indexes: {completedIndexes: "0", ready: 1}
elastic:
  path: batch/v1/jobs
  object:
    spec: {managedBy: example.com/queue, completionMode: Indexed, completions: 2, parallelism: 2, template: *template}
  update:
    together: {spec: {completions: 3, parallelism: 3}}
    apart: {spec: {completions: 3}}
cron:
  path: batch/v1/cronjobs
  object:
    spec: {schedule: "0 0 1 1 *", jobTemplate: *job}
  at: [spec]
  create:
    no-schedule: {schedule: null, concurrencyPolicy: x}
    short: {schedule: "* * *"}
    range: {schedule: "61 * * * *"}
    word: {schedule: "x * * * *", timeZone: Mars/Base}
    zone: {schedule: "TZ=UTC * * * * *", failedJobsHistoryLimit: -1}
    template: {jobTemplate: {spec: {template: {spec: {restartPolicy: Always}}}}}
