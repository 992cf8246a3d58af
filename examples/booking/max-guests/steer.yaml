vars: { maxGuests: 10 }
controls:
  - name: max-guests
    tool: book_hotel
    when: args.guests > vars.maxGuests
    steer: "{{args.guests}} guests is over the limit of {{vars.maxGuests}}. Book for {{vars.maxGuests}} guests instead."
    tests:
      - { args: { guests: 15 }, expect: steer }
      - { args: { guests: 10 }, expect: allow }
