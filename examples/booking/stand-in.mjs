// A script in a model's place, so that the dashboard works with no key, and under rules that you change.
// It books, pays and confirms, takes the number in any guidance, and gives up when it is denied.
import { scriptedModel } from "reins/testing";

/** A result comes with whatever the gate has to say of it, on lines of their own. */
const resultIn = (news) => JSON.parse(/^\{"booking_id".*\}$/m.exec(news)?.[0] ?? "{}");

export const standIn = () =>
  scriptedModel(({ prompt, heard }) => {
    const said = prompt
      .findLast(({ role }) => role === "user")
      .content.map(({ text }) => text)
      .join(" ");
    const [, hotel, guests] = /book (.+?) for (\d+)/i.exec(said) ?? [];
    if (!hotel) return 'I am a script. Try "Book Grand Hotel for 15 guests, and pay".';
    const [check_in = "2026-05-01", check_out = "2026-05-03"] =
      said.match(/\d{4}-\d\d-\d\d/g) ?? [];
    const book = (count) => ({
      tool: "book_hotel",
      args: { hotel, guests: Number(count), check_in, check_out },
    });
    if (prompt.at(-1).role === "user") return book(guests);

    const news = heard.join("\n");
    const { booking_id, guests: booked, amount_due, paid, status } = resultIn(news);
    if (status) return `Booking ${booking_id} is paid and confirmed.`;
    if (paid !== undefined) return { tool: "confirm_booking", args: { booking_id } };
    if (amount_due === undefined) {
      const [, allowed] = /book for (\d+)/i.exec(news) ?? [];
      return allowed ? book(allowed) : `I could not go on. ${news}`;
    }
    if (/\bpay\b/i.test(said))
      return { tool: "process_payment", args: { booking_id, amount: amount_due } };
    const why = booked === Number(guests) ? "" : `, which is the most that one booking takes`;
    return `I booked ${hotel} for ${booked} guests${why}. ${amount_due} is due on ${booking_id}.`;
  });
