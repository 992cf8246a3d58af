vars: { maxGuests: 10 }
controls:
  - name: max-guests
    tool: book_hotel
    when: args.guests > vars.maxGuests
    deny: "{{args.guests}} guests is over the limit of {{vars.maxGuests}}. Explain in plain words why the hotel could not be booked."
    tests:
      - { args: { guests: 15 }, expect: deny }
      - { args: { guests: 10 }, expect: allow }
