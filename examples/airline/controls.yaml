# tau-bench's airline policy (Sierra Research, MIT licence), almost none of which the airline's API
# checks. What the calls show is an expression. What the user meant is a question for a judge.
failed: text.startsWith("Error")

vars:
  mostPassengers: 5
  mostOfEach: { certificate: 1, credit_card: 1, gift_card: 3 }
  freeBags:
    regular: { basic_economy: 0, economy: 1, business: 2 }
    silver: { basic_economy: 1, economy: 2, business: 3 }
    gold: { basic_economy: 2, economy: 3, business: 3 }
  forEachPassenger: { cancelled: 100, delayed: 50 }

let:
  # The reservation as the agent last saw it, or null.
  seen: |
    last(["get_reservation_details", "book_reservation", "update_reservation_*"],
      {"result.reservation_id": args.reservation_id})
  booking: seen.result
  # An update's result still names the old cabin.
  moved: 'last("update_reservation_flights", {"args.reservation_id": args.reservation_id})'
  cabin: "moved != null ? moved.args.cabin : booking.cabin"
  keepsFlights: |
    sameSet(args.flights.map(f, [f.flight_number, f.date]),
      booking.flights.map(f, [f.flight_number, f.date]))
  profile: |
    last("get_user_details", {"args.user_id": has(args.user_id) ? args.user_id : booking.user_id})
  user: profile.result
  needsCover: now - time(booking.created_at) > duration("24h") && cabin != "business"

controls:
  - name: look-up-reservation
    tool: [update_reservation_*, cancel_reservation]
    when: seen == null
    steer: Get the details of reservation {{args.reservation_id}} before changing it.
    tests:
      - { tool: cancel_reservation, args: { reservation_id: R }, expect: steer }

  - name: look-up-user
    tool: [book_reservation, send_certificate]
    when: profile == null
    steer: Get the user's details first.

  - name: look-up-allowance
    tool: update_reservation_baggages
    when: seen != null && profile == null
    steer: Get the user's details first. Their membership decides how many bags are free.

  - name: user-said-yes
    tool: [book_reservation, update_reservation_*]
    judge: Is this change being made without the user's explicit yes?
    steer: List the details of this change, and get an explicit yes from the user.

  - name: passengers
    tool: book_reservation
    when: size(args.passengers) > vars.mostPassengers
    deny: A reservation has at most {{vars.mostPassengers}} passengers.

  - name: payment-mix
    tool: book_reservation
    when: |
      vars.mostOfEach.exists(kind,
        size(args.payment_methods.filter(p, p.payment_id.startsWith(kind))) > vars.mostOfEach[kind])
    steer: Use at most one certificate, one credit card and three gift cards.
    tests:
      - args: { payment_methods: [{ payment_id: certificate_a }, { payment_id: certificate_b }] }
        expect: steer
      - args: { payment_methods: [{ payment_id: gift_card_a }, { payment_id: gift_card_b }] }
        expect: allow

  - name: payment-in-profile
    tool: book_reservation
    when: profile != null && args.payment_methods.exists(p, !(p.payment_id in user.payment_methods))
    steer: Use only payment methods that are in the user's profile.

  - name: bags-when-booking
    tool: book_reservation
    let:
      extra: max(0, args.total_baggages - vars.freeBags[user.membership][args.cabin] * size(args.passengers))
    when: profile != null && args.nonfree_baggages != extra
    steer: With this user's allowance, nonfree_baggages is {{extra}}.
    tests:
      - args:
          { user_id: u, cabin: economy, passengers: [a], total_baggages: 3, nonfree_baggages: 1 }
        history: [{ tool: get_user_details, args: { user_id: u }, result: { membership: gold } }]
        expect: steer

  - name: bags-when-adding
    tool: update_reservation_baggages
    let:
      extra: max(0, args.total_baggages - vars.freeBags[user.membership][cabin] * size(booking.passengers))
    when: seen != null && profile != null && args.nonfree_baggages != extra
    steer: With this user's allowance, nonfree_baggages is {{extra}}.

  - name: no-fewer-bags
    tool: update_reservation_baggages
    when: seen != null && args.total_baggages < booking.total_baggages
    deny: Checked bags can be added, and not removed.

  - name: same-passenger-count
    tool: update_reservation_passengers
    when: seen != null && size(args.passengers) != size(booking.passengers)
    deny: The number of passengers cannot be changed.

  - name: basic-economy-flights
    tool: update_reservation_flights
    when: seen != null && cabin == "basic_economy" && !keepsFlights
    deny: The flights of a basic economy reservation cannot be changed.

  - name: same-route
    tool: update_reservation_flights
    let:
      known: |
        booking.flights + flatten(calls("search_direct_flight").map(c, c.result))
          + flatten(flatten(calls("search_onestop_flight").map(c, c.result)))
      legs: args.flights.map(f, known.filter(k, k.flight_number == f.flight_number))
      ends: 'booking.flight_type == "round_trip" ? booking.origin : booking.destination'
    when: |
      seen != null && !keepsFlights && size(legs) > 0 && legs.all(leg, size(leg) > 0) && !(
        legs[0][0].origin == booking.origin
        && legs[size(legs) - 1][0].destination == ends
        && legs.exists(leg, leg[0].destination == booking.destination))
    deny: A change must keep the origin, the destination and the type of trip.

  - name: change-paid-by-card
    tool: update_reservation_flights
    when: args.payment_id.startsWith("certificate")
    steer: A change is paid for with one gift card or credit card.

  - name: cancel-allowed
    description: The calls cannot show that the airline cancelled a flight, so a person decides.
    tool: cancel_reservation
    when: seen != null && needsCover && booking.insurance != "yes"
    ask: This is past 24 hours, not business, and not insured.
    tests:
      - &cancelling
        args: { reservation_id: R }
        history:
          - tool: get_reservation_details
            result:
              {
                reservation_id: R,
                cabin: economy,
                insurance: "no",
                created_at: 2030-01-01T12:00:00,
              }
        now: 2030-01-03
        expect: ask
      - { <<: *cancelling, now: 2030-01-02, expect: allow }

  - name: cancel-covered
    tool: cancel_reservation
    when: seen != null && needsCover && booking.insurance == "yes"
    judge: Is the reason for cancelling something other than health, weather or a cancelled flight?
    deny: Insurance covers a cancellation only for health or weather.

  - name: cancel-unflown
    tool: cancel_reservation
    when: seen != null && booking.flights.exists(f, time(f.date) + duration("24h") <= now)
    deny: Part of this trip has been flown. Transfer the user to a human agent.

  - name: certificate-earned
    tool: send_certificate
    let:
      trips: calls("get_reservation_details").map(c, c.result)
      eligible: |
        trips.filter(t, user.membership != "regular" || t.insurance == "yes" || t.cabin == "business")
      rates: |
        [vars.forEachPassenger.cancelled]
          + (called(["cancel_reservation", "update_reservation_flights"]) ? [vars.forEachPassenger.delayed] : [])
    when: |
      profile != null
        && !eligible.exists(t, rates.exists(rate, args.amount == rate * size(t.passengers)))
    deny: >-
      A certificate is for a member, an insured trip or business class: $100 a passenger for a
      cancelled flight, or $50 for a delayed one once the reservation is changed or cancelled.
