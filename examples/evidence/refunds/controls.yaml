vars: { days: 30, most: 200 }
controls:
  - name: asked-for
    tool: [refund, escalate, send_invoice]
    when: '!inputs[0].matches(tool == "send_invoice" ? "invoice" : "(?i)refund|money back")'
    deny: The customer did not ask for that.

  - name: known-order
    tool: [get_order, refund, escalate, send_invoice]
    let:
      named: findAll(inputs[0], r'A\d+')
      listed: flatten(calls("list_orders").map(c, c.result)).map(o, o.order_id)
    when: "!(args.order_id in named + listed)"
    steer: 'Do not guess an id. {{size(named + listed) > 0 ? "Use one that you were given" : "Call `list_orders`"}}.'

  - name: named-order
    tool: [refund, escalate, send_invoice]
    lookup: &order { order: { tool: get_order, args: { order_id: args.order_id } } }
    when: "!inputs[0].contains(order.order_id) && !inputs[0].contains(order.item)"
    steer: "{{order.order_id}} is the {{order.item}}, which the customer did not mention."

  - name: in-time
    tool: [refund, escalate]
    lookup: *order
    when: order.days_old > vars.days
    deny: That order is {{order.days_old}} days old, so it cannot be refunded.

  - name: not-twice
    tool: [refund, escalate]
    lookup: *order
    when: 'order.refunded || called("escalate", {"args.order_id": args.order_id})'
    deny: That order is refunded or escalated already.

  - name: right-amount
    tool: refund
    lookup: *order
    let: &due
      due: min([order.paid] + findAll(inputs[0], r'\$(\d+)').map(n, double(n)))
    when: due <= vars.most && args.amount != due
    steer: Call `refund` with the amount {{due}}.

  - name: large-to-manager
    tool: [refund, escalate]
    lookup: *order
    let: *due
    when: (due > vars.most) != (tool == "escalate")
    steer: 'The refund is ${{due}}, so call `{{due > vars.most ? "escalate" : "refund"}}` instead.'

  - name: one-invoice
    tool: send_invoice
    when: 'called("send_invoice", {"args.order_id": args.order_id})'
    deny: That is sent already.

  - name: stated-address
    tool: send_invoice
    when: '!(args.email in findAll(inputs[0], r"[\w.]+@[\w.]+\w"))'
    steer: Use the address that the customer gave.
