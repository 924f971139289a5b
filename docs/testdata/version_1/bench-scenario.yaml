version: 1
rules:
  - outcome: {exit: 0, after: 1m, log: "speed: 100\n{\"train\": {\"loss\": 0.5}}"}
