name: booking
model: recorded/recordings/steer.json # --model or REINS_MODEL takes its place
instructions: You book hotels. Use the tools, then tell the user what happened.
tools:
  - module: ./tools.mjs
controls: ./controls.yaml
limits: { steps: 8 }
