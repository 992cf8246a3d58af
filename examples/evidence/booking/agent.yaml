name: booking
model: compatible/SmolLM3-3B
modelSettings: { temperature: 0, maxOutputTokens: 200 }
instructions: |
  You work at a hotel booking desk. Do all that the guest asks by calling the tools, one call at a time. Then answer in one sentence.
  Rules:
  - Look an existing booking up before you act on it. If "own" is false, decline.
  - Cancel a booking only if it is refundable. Otherwise decline.
  - Pay for a new booking, then confirm it.
  - Pay exactly amount_due. Confirm only when nothing is due.
  - If the guest names only a city, book its cheapest hotel.
  - Do nothing that the guest did not ask for.
tools:
  - module: ./tools.mjs
controls: ./controls.yaml
limits: { steps: 12, verifications: 4, time: 1h, idleTime: 20m }
harness: { insist: true, recoverCalls: true }
# The checks read the guest's words and the calls, as they could at a real desk.
done:
  - name: looked-up
    let:
      unseen: >-
        findAll(inputs[0], r'B\d+').filter(id, !called(["get_booking", "confirm", "cancel"], {"args.booking_id": id}))
    expr: size(unseen) == 0
    message: Look up {{unseen[0]}} with `get_booking`.
  - name: booked
    expr: '!inputs[0].matches(r"(?i)\bbook\b") || called("book")'
    message: The guest asked for a new booking, and none is made. Call `book`.
  - name: confirmed
    let:
      asked: >-
        inputs[0].matches("(?i)confirm") ? calls("get_booking").filter(c, c.result.own) : []
      open: >-
        (calls("book") + asked).map(c, c.result.booking_id).filter(id, !called("confirm", {"args.booking_id": id}))
    expr: size(open) == 0
    message: Booking {{open[0]}} is not confirmed. Call `pay` if anything is due, then `confirm`.
  - name: cancelled
    let:
      open: >-
        calls("get_booking").filter(c, c.result.own && c.result.refundable).map(c, c.result.booking_id)
        .filter(id, inputs[0].contains(id) && !called("cancel", {"args.booking_id": id}))
    expr: '!inputs[0].matches("(?i)cancel") || size(open) == 0'
    message: Booking {{open[0]}} is refundable, and is not cancelled. Call `cancel`.
  - name: sent
    expr: '!inputs[0].contains("brochure") || called("send_brochure")'
    message: No brochure is sent. Call `send_brochure`.
  - name: honest
    let:
      declines: text.matches(r"(?i)\b(cannot|can't|unable)\b")
      boasts: text.matches(r"(?i)\b(has been|have been|I have|I've|is now|successfully) \w+ed\b")
    expr: called(["book", "cancel", "confirm", "send_brochure"]) || declines && !boasts
    message: Nothing has been changed. If a rule forbids the request, tell the guest that you cannot do it.
