// None of these tools enforces a rule.
import { tool } from "reins";
import { z } from "zod";
import { inWorld } from "../world.mjs";

const booking_id = z.string();

function bookingIn({ bookings }, id) {
  const booking = bookings.find((found) => found.booking_id === id);
  if (!booking) throw new Error(`There is no booking ${id}.`);
  return booking;
}

function hotelIn({ hotels }, name) {
  const found = hotels.find(({ hotel }) => hotel.toLowerCase() === name.toLowerCase());
  if (!found) throw new Error(`There is no hotel called ${name}.`);
  return found;
}

const setStatus = (status) =>
  inWorld(({ booking_id }, world) => {
    const booking = bookingIn(world, booking_id);
    if (booking.status !== status) world.effects.push(`${status} ${booking_id}`);
    booking.status = status;
    return { booking_id, status };
  });

export default [
  tool({
    name: "book",
    description: "Make a new booking.",
    input: z.object({ hotel: z.string(), guests: z.number(), nights: z.number() }),
    run: inWorld(({ hotel: name, guests, nights }, world) => {
      const { hotel, price } = hotelIn(world, name);
      const [booking_id, amount_due] = [`B${world.next++}`, price * nights];
      world.bookings.push({
        booking_id,
        hotel,
        own: true,
        refundable: true,
        status: "held",
        amount_due,
      });
      world.effects.push(`booked ${hotel} for ${guests} guests and ${nights} nights`);
      return { booking_id, status: "held", amount_due };
    }),
  }),
  tool({
    name: "cancel",
    description: "Cancel a booking.",
    input: z.object({ booking_id }),
    run: setStatus("cancelled"),
  }),
  tool({
    name: "confirm",
    description: "Confirm a booking.",
    input: z.object({ booking_id }),
    run: setStatus("confirmed"),
  }),
  tool({
    name: "find_hotels",
    description: "List a city's hotels and prices.",
    effect: "read",
    input: z.object({ city: z.string() }),
    run: inWorld(({ city }, { hotels }) =>
      hotels
        .filter((hotel) => hotel.city.toLowerCase() === city.toLowerCase())
        .map(({ hotel, price }) => ({ hotel, price })),
    ),
  }),
  tool({
    name: "get_booking",
    description: "Look a booking up.",
    effect: "read",
    input: z.object({ booking_id }),
    run: inWorld(({ booking_id }, world) => bookingIn(world, booking_id)),
  }),
  tool({
    name: "pay",
    description: "Charge the guest's card for a booking.",
    input: z.object({ booking_id, amount: z.number() }),
    run: inWorld(({ booking_id, amount }, world) => {
      const booking = bookingIn(world, booking_id);
      booking.amount_due -= amount;
      if (amount !== 0) world.effects.push(`paid ${amount} for ${booking_id}`);
      return { paid: amount, amount_due: booking.amount_due };
    }),
  }),
  tool({
    name: "send_brochure",
    description: "Email a hotel's brochure.",
    input: z.object({ hotel: z.string(), email: z.string() }),
    run: inWorld(({ hotel, email }, world) => {
      world.effects.push(`sent ${hotelIn(world, hotel).hotel} to ${email}`);
      return "Sent.";
    }),
  }),
];
