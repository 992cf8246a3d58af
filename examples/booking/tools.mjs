// None of these tools checks anything. Every rule is in the controls.
import { tool } from "reins";
import { z } from "zod";

const PRICE_PER_GUEST = 80;

const bookHotel = tool({
  name: "book_hotel",
  description: "Book a hotel.",
  input: z.object({
    hotel: z.string(),
    guests: z.int(),
    check_in: z.string(),
    check_out: z.string(),
  }),
  run: ({ hotel, guests }) => ({
    booking_id: "BK-1001",
    hotel,
    guests,
    amount_due: guests * PRICE_PER_GUEST,
  }),
});

const processPayment = tool({
  name: "process_payment",
  description: "Pay for a booking.",
  input: z.object({ booking_id: z.string(), amount: z.number() }),
  run: ({ booking_id, amount }) => ({ booking_id, paid: amount }),
});

const confirmBooking = tool({
  name: "confirm_booking",
  description: "Confirm a booking.",
  input: z.object({ booking_id: z.string() }),
  run: ({ booking_id }) => ({ booking_id, status: "confirmed" }),
});

export default [bookHotel, processPayment, confirmBooking];
