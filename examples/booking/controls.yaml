vars: { maxGuests: 10 }
controls:
  - name: max-guests
    tool: book_hotel
    when: args.guests > vars.maxGuests
    steer: "{{args.guests}} is too many. Call book_hotel again with {{vars.maxGuests}} guests, then tell the user why."
    tests:
      - { args: { guests: 15 }, expect: steer }
      - { args: { guests: 10 }, expect: allow }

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
