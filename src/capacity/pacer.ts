import { setTimeout as sleep } from "node:timers/promises";
import type { Store } from "../journal/store.js";
import { Meter } from "./meter.js";
import type { SettledRate } from "./options.js";
import { type Ticket, Waiter } from "./ticket.js";

/** Times are the store's. */
interface Pace {
  /** When the requests and the tokens that have been granted are paid off. */
  requestsAt: number;
  tokensAt: number;
  /** When the next request may go, under `gap`. */
  gapAt: number;
  /** The latest 429: when it came, the end of its pause, and the spacing that it brought. */
  refusedAt: number;
  pausedUntil: number;
  gap: number;
}

class Caller extends Waiter {
  rate: SettledRate = {};
  tokens = 0;
}

const MINUTE = 60_000;
/** Requests bunch a little on their way, and a provider counts them as they arrive. */
const HEADROOM = 0.95;
/** How far ahead one visit to the store books, and how old a view of it may be. */
const HORIZON = 250;
const USUAL_PAUSE = 1000;
/** A run that is told to wait longer still does. It is the others that try again sooner. */
const LONGEST_PAUSE = MINUTE;
const FIRST_GAP = 2;
const GAP_HALF_LIFE = 30_000;
/** A 429 this soon after a pause shows that the pace is still far too high. */
const RELAPSE = 5000;

/** Spaces the calls to one model, for everyone on a database, and slows them all at a 429. */
export class Pacer {
  readonly #meter: Meter<Pace>;
  readonly #line = new Set<Caller>();
  #isServing = false;
  #latestRate: SettledRate = {};
  /** The provider's count of a call, output included, to Reins' estimate of its request. */
  #ratio = 1;
  /** Tokens that were used beyond those booked, or if negative, booked and not used. */
  #owed = 0;

  constructor(store: Store | undefined, name: string) {
    this.#meter = new Meter(store, name);
  }

  /** Undefined if the call may go at once. `settle` is for the tokens that it turns out to use. */
  enter(
    rate: SettledRate,
    estimate: number,
  ): (Ticket & { settle(used: number): void }) | undefined {
    if (!rate.requests && !rate.tokens && this.#isCalm()) return undefined;
    const tokens = rate.tokens ? Math.min(estimate * this.#ratio, rate.tokens) : 0;
    const caller = Object.assign(new Caller(), { rate, tokens });
    this.#latestRate = rate;
    this.#line.add(caller);
    if (!this.#isServing) void this.#serve();
    return {
      turn: caller.turn,
      leave: async () => void this.#line.delete(caller),
      settle: (used) => {
        if (!rate.tokens) return;
        this.#owed += used - tokens;
        this.#ratio += (used / Math.max(estimate, 1) - this.#ratio) / 4;
      },
    };
  }

  /** For a 429 on a request that has taken `age` ms. Never rejects: the run's next commit reports a store that is away. */
  async slowDown(retryAfter: number | undefined, age: number): Promise<void> {
    const sentAt = Date.now() - age;
    const slow = (pace: Partial<Pace>, now: number): void => {
      const { refusedAt = 0, pausedUntil = 0 } = pace;
      const pause = Math.min(retryAfter || USUAL_PAUSE, LONGEST_PAUSE);
      pace.pausedUntil = Math.max(pausedUntil, now + pause);
      // Those that were on their way at the last 429 say nothing of the pace since.
      if (sentAt + now - Date.now() <= refusedAt || now < pausedUntil) return;
      const present = Math.max(gapOf(pace, now), costOf(1, this.#latestRate.requests));
      pace.gap = Math.max(FIRST_GAP, present * (now - pausedUntil < RELAPSE ? 2 : 1.1));
      pace.refusedAt = now;
    };
    await this.#meter.update(slow).catch(() => {});
  }

  #isCalm(): boolean {
    if (this.#line.size > 0 || this.#meter.isOlderThan(HORIZON)) return false;
    const { value, now } = this.#meter;
    return (value.pausedUntil ?? 0) <= now && gapOf(value, now) === 0;
  }

  async #serve(): Promise<void> {
    this.#isServing = true;
    try {
      while (this.#line.size > 0) await this.#serveSome();
    } catch (error) {
      for (const caller of this.#line) caller.fail(error);
      this.#line.clear();
    }
    this.#isServing = false;
  }

  async #serveSome(): Promise<void> {
    const meter = this.#meter;
    const pausedFor = (): number => (meter.value.pausedUntil ?? 0) - meter.now;
    if (meter.isOlderThan(HORIZON)) await meter.read();
    if (pausedFor() > 0) return nap(pausedFor());
    const isSpaced = gapOf(meter.value, meter.now) > 0;
    for (const caller of this.#line)
      if (!isSpaced && !caller.rate.requests && !caller.rate.tokens) this.#admit(caller);
    if (this.#line.size === 0) return;

    const owed = this.#owed;
    const booked = await meter.update((pace, now) => this.#book(pace, now, owed));
    this.#owed -= owed;
    for (const [caller, start] of booked) {
      while (this.#line.has(caller) && start > meter.now) await nap(start - meter.now);
      if (this.#line.has(caller) && meter.isOlderThan(2 * HORIZON)) await meter.read();
      if (pausedFor() > 0) return;
      this.#admit(caller);
    }
  }

  #admit(caller: Caller): void {
    this.#line.delete(caller);
    caller.admit();
  }

  /** The first in line is booked however far off its start is, so that processes take turns. */
  #book(pace: Partial<Pace>, now: number, owed: number): [Caller, start: number][] {
    let { requestsAt = 0, tokensAt = 0, gapAt = 0, pausedUntil = 0 } = pace;
    const allowed = [...this.#line].find(({ rate }) => rate.tokens)?.rate.tokens;
    tokensAt += costOf(owed, allowed);
    const booked: [Caller, number][] = [];
    for (const caller of this.#line) {
      const { requests, tokens, burst = 0 } = caller.rate;
      const paidOff = Math.max(requests ? requestsAt : 0, tokens ? tokensAt : 0);
      const start = Math.max(now, pausedUntil, gapAt, paidOff - burst);
      if (start > (booked[0]?.[1] ?? Infinity) + HORIZON) break;
      booked.push([caller, start]);
      requestsAt = Math.max(requestsAt, start) + costOf(1, requests);
      tokensAt = Math.max(tokensAt, start) + costOf(caller.tokens, tokens);
      const gap = gapOf(pace, now);
      if (gap > 0) gapAt = start + gap;
    }
    Object.assign(pace, { requestsAt, tokensAt, gapAt });
    return booked;
  }
}

/** The milliseconds of an allowance that `amount` uses up. */
function costOf(amount: number, perMinute = Infinity): number {
  return (amount * MINUTE) / (perMinute * HEADROOM);
}

/** The spacing that 429s have brought. It fades, so that the pace finds its way back up. */
function gapOf({ gap = 0, pausedUntil = 0 }: Partial<Pace>, now: number): number {
  const left = gap / 2 ** (Math.max(0, now - pausedUntil) / GAP_HALF_LIFE);
  return left < 1 ? 0 : left;
}

/** Short, so that a line which has emptied is soon noticed. Whoever waits keeps the process alive. */
function nap(milliseconds: number): Promise<void> {
  return sleep(Math.min(milliseconds, HORIZON), undefined, { ref: false });
}
