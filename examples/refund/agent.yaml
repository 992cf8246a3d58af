name: refund
model: recorded/recordings/refund.json # --model or REINS_MODEL takes its place
instructions: You handle refunds. Use the tools, then tell the user what happened.
tools:
  - module: ./tools.mjs
controls: ./controls.yaml
limits: { steps: 8 }
