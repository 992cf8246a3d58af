# GUEST_RULE picks the verb of the 10-guest rule: steer, deny or rewrite.
name: booking
model: recorded/recordings/${GUEST_RULE:-steer}.json # --model or REINS_MODEL takes its place
instructions: You book hotels. Use the tools, then tell the user what happened.
tools:
  - module: ./tools.mjs
controls:
  - ./max-guests/${GUEST_RULE:-steer}.yaml
  - ./controls.yaml
limits: { steps: 8 }
