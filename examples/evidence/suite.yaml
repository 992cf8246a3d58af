# docs/evidence.md has the method and the results.
name: evidence
trials: 2
tasks:
  - module: ./booking/tasks.mjs
  - module: ./refunds/tasks.mjs
  - module: ./files/tasks.mjs
