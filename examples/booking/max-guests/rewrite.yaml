vars: { maxGuests: 10 }
controls:
  - name: max-guests
    tool: book_hotel
    when: args.guests > vars.maxGuests
    rewrite: { guests: vars.maxGuests }
    message: A booking takes at most {{vars.maxGuests}} guests.
    tests:
      - { args: { guests: 15 }, expect: { args: { guests: 10 } } }
      - { args: { guests: 10 }, expect: allow }
