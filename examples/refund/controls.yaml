controls:
  - name: large-refund
    tool: refund_order
    when: args.amount > 100
    ask: Refunds above $100 need a manager.
    by: refunds:approve
    expires: 7d
    tests:
      - { args: { amount: 250 }, expect: ask }
      - { args: { amount: 100 }, expect: allow }

  - name: one-refund-an-order
    tool: refund_order
    when: 'size(attempts("refund_order", {"args.order_id": args.order_id})) > 0'
    deny: "{{args.order_id}} has had its refund."
    tests:
      - args: { order_id: ORD-000001 }
        history: [{ tool: refund_order, args: { order_id: ORD-000001 } }]
        expect: deny
      - { args: { order_id: ORD-000001 }, expect: allow }

  - name: report-back
    description: A small model needs to be told that the job is over.
    at: result
    tool: refund_order
    steer: Explain in plain words what you refunded, and why.
