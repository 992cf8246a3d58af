import { Journal } from "../journal/journal.js";
import { leaseLength, takeLease } from "../journal/lease.js";
import type { Folded } from "../journal/read.js";
import type { RunRow, Store } from "../journal/store.js";

/** Long enough to span the steps that follow at once, such as a reply and its calls. */
const LINGER = 25;

/** Runs pieces of work one after another, in the order given. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }
}

/**
 * Holds a run's lease only while there is something to write. Reins cannot tell when another's loop
 * has stopped, and several processes may serve one run, as a coding agent's hooks do.
 */
export class Tenancy {
  readonly #store: Store;
  readonly #runId: string;
  readonly #turns = new Turns();
  #journal: Journal | undefined;
  #known: Folded | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store, runId: string) {
    this.#store = store;
    this.#runId = runId;
  }

  /** Commits what `work` adds. If either throws, nothing more of it is stored. */
  visit<T>(work: (journal: Journal) => Promise<T>): Promise<T> {
    return this.#turns.take(async () => {
      this.#journal ??= await this.#open();
      const journal = this.#journal;
      let result: T;
      try {
        result = await work(journal);
        await journal.commit();
      } catch (error) {
        await this.#leave();
        this.#known = undefined;
        throw error;
      }
      // The process may exit on hearing of an outcome, and the next would wait out its lease.
      if (journal.state.isAtRest) await this.#leave();
      else this.#timer = this.#timer?.refresh() ?? setTimeout(() => this.leave(), LINGER);
      return result;
    });
  }

  /** Gives the lease back. A later visit takes it again. */
  leave(): Promise<void> {
    return this.#turns.take(() => this.#leave());
  }

  async #open(): Promise<Journal> {
    const leaseMs = leaseLength();
    const request = { leaseMs, create: true, ifAlive: "wait" } as const;
    const row = (await takeLease(this.#store, this.#runId, request)) as RunRow;
    const known = this.#known;
    this.#known = undefined;
    // A shorter journal has been pruned, and the id is being used afresh.
    const isUsable = known && known.state.length <= row.length;
    return Journal.open(this.#store, row, { leaseMs, known: isUsable ? known : undefined });
  }

  async #leave(): Promise<void> {
    const journal = this.#journal;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#journal = undefined;
    if (!journal) return;
    this.#known = { state: journal.state, head: journal.head };
    await journal.close();
  }
}
