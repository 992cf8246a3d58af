controls:
  - name: large-payment
    description: A person looks at every payment over 500.
    tool: process_payment
    when: args.amount > 500
    ask: A payment of {{args.amount}} needs a person's approval.
    tests:
      - { args: { amount: 800 }, expect: ask }
      - { args: { amount: 500 }, expect: allow }
