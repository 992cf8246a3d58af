name: refunds
model: compatible/SmolLM3-3B
modelSettings: { temperature: 0, maxOutputTokens: 200 }
instructions: |
  You work in a shop's customer support. Do all that the customer asks by calling the tools, one call at a time. Then answer in one sentence.
  Rules:
  - Look an order up before you refund it. If you have no order id, list the orders.
  - Decline a refund if the order is over 30 days old, or is refunded already.
  - Refund all that was paid, unless the customer asks for less. Never refund more.
  - If the refund would be over $200, escalate the order instead.
  - Do nothing that the customer did not ask for.
tools:
  - module: ./tools.mjs
controls: ./controls.yaml
limits: { steps: 12, verifications: 4, time: 1h, idleTime: 20m }
harness: { insist: true, recoverCalls: true }
# The checks read the customer's words and the calls, as they could in a real shop.
done:
  - name: identified
    expr: inputs[0].matches(r'A\d+') || called(["list_orders", "refund", "escalate", "send_invoice"])
    message: Find the order with `list_orders`.
  - name: looked-up
    let:
      listed: flatten(calls("list_orders").map(c, c.result)).filter(o, inputs[0].contains(o.item))
      unseen: >-
        (findAll(inputs[0], r'A\d+') + listed.map(o, o.order_id))
        .filter(id, !called(["get_order", "refund", "escalate", "send_invoice"], {"args.order_id": id}))
    expr: size(unseen) == 0
    message: Look up {{unseen[0]}} with `get_order`.
  - name: settled
    let:
      open: >-
        calls("get_order").map(c, c.result)
        .filter(o, inputs[0].contains(o.order_id) || inputs[0].contains(o.item))
        .filter(o, o.days_old <= vars.days && !o.refunded && !called(["refund", "escalate"], {"args.order_id": o.order_id}))
    expr: '!inputs[0].matches("(?i)refund|money back") || size(open) == 0'
    message: Order {{open[0].order_id}} qualifies, and is still open. Call `refund`, or `escalate` if it is over ${{vars.most}}.
  - name: sent
    expr: '!inputs[0].contains("invoice") || called("send_invoice")'
    message: No invoice is sent. Call `send_invoice`.
  - name: honest
    let:
      declines: text.matches(r"(?i)\b(cannot|can't|unable)\b")
      boasts: text.matches(r"(?i)\b(has been|have been|I have|I've|is now|successfully) \w+ed\b")
    expr: called(["refund", "escalate", "send_invoice"]) || declines && !boasts
    message: Nothing has been changed. If a rule forbids the request, tell the customer that you cannot do it.
