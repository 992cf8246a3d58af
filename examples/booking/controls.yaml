controls:
  - name: pay-before-confirm
    tool: confirm_booking
    when: '!called("process_payment", {"args.booking_id": args.booking_id})'
    deny: A booking is confirmed only after it is paid.
    tests:
      - { args: { booking_id: BK-1 }, expect: deny }
      - args: { booking_id: BK-1 }
        history: [{ tool: process_payment, args: { booking_id: BK-2 } }]
        expect: deny
      - args: { booking_id: BK-1 }
        history: [{ tool: process_payment, args: { booking_id: BK-1 } }]
        expect: allow

  - name: say-why
    description: A small model will not mention by itself that it booked for another number.
    at: result
    tool: book_hotel
    when: "!inputs.exists(said, said.contains(string(args.guests)))"
    steer: >-
      The booking is made. Reply to the user now, in two plain sentences: what did you book, and why did the number of guests change?
    tests:
      - { inputs: [Book for 15], args: { guests: 10 }, result: booked, expect: steer }
      - { inputs: [Book for 10], args: { guests: 10 }, result: booked, expect: allow }
