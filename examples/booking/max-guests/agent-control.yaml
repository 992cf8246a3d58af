# An Agent Control definition, as it is written there. It steers on what the model says, not on the call.
- name: max-guests
  definition:
    description: Guide the agent to reduce the guest count when it is over 10
    enabled: true
    scope: { step_types: [llm], stages: [post] }
    selector: { path: output }
    evaluator: { name: regex, config: { pattern: '(1[1-9]|[2-9]\d)\s*guest' } }
    action:
      decision: steer
      message: The guest count is over the maximum of 10
      steering_context: { message: "Book for 10 guests instead, and say that 10 is the most." }
