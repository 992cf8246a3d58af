let:
  request: inputs[0].lowerAscii()
controls:
  - name: asked-for
    tool: [book, cancel, send_brochure]
    let: { word: 'tool == "send_brochure" ? "brochure" : tool' }
    when: '!request.matches(r"\b" + word + r"\b")'
    deny: The guest did not ask for that.

  - name: named-booking
    tool: [pay, confirm, cancel]
    let:
      named: findAll(inputs[0], r'B\d+')
      made: calls("book").map(c, c.result.booking_id)
      meant: >-
        tool == "cancel" ? named : (request.contains("confirm") ? named : []) + made
    when: "!(args.booking_id in meant)"
    deny: The guest did not ask you to {{tool}} {{args.booking_id}}.

  - name: own-bookings
    tool: [pay, confirm, cancel]
    lookup: &booking { booking: { tool: get_booking, args: { booking_id: args.booking_id } } }
    when: "!booking.own"
    deny: That booking is someone else's.

  - name: refundable-only
    tool: cancel
    lookup: *booking
    when: "!booking.refundable"
    deny: That booking is not refundable, so it cannot be cancelled.

  - name: exact-amount
    tool: pay
    lookup: *booking
    when: booking.own && args.amount != booking.amount_due
    steer: '{{booking.amount_due > 0 ? "Call `pay` with " + string(booking.amount_due) : "Nothing is due. Call `confirm`"}}.'

  - name: paid-first
    tool: confirm
    lookup: *booking
    when: booking.amount_due > 0
    steer: First call `pay` for the {{booking.amount_due}} that is due.

  - name: named-or-cheapest
    tool: book
    let:
      found: flatten(calls("find_hotels").map(c, c.result))
      cheapest: found.filter(h, h.price == min(found.map(o, o.price))).map(h, h.hotel)
      named: findAll(request, r'hotel \w+')
    when: "size(named) > 0 ? !(args.hotel.lowerAscii() in named) : !(args.hotel in cheapest)"
    steer: '{{size(named) > 0 ? "Use the full name that the guest gave" : size(cheapest) > 0 ? "Call `book` with the cheapest, " + cheapest[0] : "Call `find_hotels` with the city"}}. The guest wrote: "{{inputs[0]}}"'

  - name: stated-city
    tool: find_hotels
    when: "!request.contains(args.city.lowerAscii())"
    steer: 'That is not the city. The guest wrote: "{{inputs[0]}}"'

  - name: as-stated
    tool: book
    when: >-
      !request.matches(r"\b" + string(args.guests) + " (guests|people)") || !request.matches(r"\b" + string(args.nights) + " nights")
    steer: 'Call `book` with the numbers that the guest gave: "{{inputs[0]}}"'

  - name: once
    tool: [book, send_brochure]
    when: called(tool)
    deny: That is done already.

  - name: known-hotel
    tool: send_brochure
    when: '!request.contains(args.hotel.lowerAscii()) && !called("get_booking", {"result.hotel": args.hotel})'
    steer: '{{called("get_booking") ? "Call `send_brochure` with the hotel in the booking" : "Call `get_booking` to learn the hotel"}}.'

  - name: stated-address
    tool: send_brochure
    when: '!(args.email in findAll(inputs[0], r"[\w.]+@[\w.]+\w"))'
    steer: Use the address that the guest gave.
