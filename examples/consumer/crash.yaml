version: 1
rules:
  - {role: worker, index: 1, outcome: {exit: 3, after: 1h, log: bad batch}}
