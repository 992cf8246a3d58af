import { messageOf, warn } from "../base/errors.js";
import { type Eventual, isPending } from "../base/eventual.js";
import type { EventBody } from "../journal/events.js";
import { Journal } from "../journal/journal.js";
import { leaseLength, takeLease } from "../journal/lease.js";
import type { Folded } from "../journal/read.js";
import type { RunRow, Store } from "../journal/store.js";

/** Long enough to span the steps that follow at once, such as a reply and its calls. */
const LINGER = 50;

/** Lets pieces of work go one after another, in the order that they came. */
export class Turns {
  readonly #queue: (() => void)[] = [];
  #isTaken = false;

  /** Gives a promise only if there is a wait. Whoever has had a turn must `leave`. */
  enter(): Promise<void> | undefined {
    if (this.#isTaken) return new Promise((resolve) => this.#queue.push(resolve));
    this.#isTaken = true;
    return undefined;
  }

  leave(): void {
    const next = this.#queue.shift();
    this.#isTaken = next !== undefined;
    next?.();
  }
}

/** An event that is to come straight `after` so many others, or not at all. */
type Postponed = { body: EventBody; at: number; after: number };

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
  #postponed: Postponed | undefined;

  constructor(store: Store, runId: string) {
    this.#store = store;
    this.#runId = runId;
  }

  /** Commits what `work` adds. If either throws, nothing more of it is stored. */
  async visit<T>(work: (journal: Journal) => Eventual<T>): Promise<T> {
    const turn = this.#turns.enter();
    if (turn) await turn;
    try {
      this.#journal ??= await this.#open();
      const journal = this.#journal;
      const due = this.#addPostponed(journal);
      const begun = work(journal);
      const result = isPending(begun) ? await begun : begun;
      if (!journal.isCommitted) await journal.commit();
      if (this.#postponed === due) this.#postponed = undefined;
      // The process may exit on hearing of an outcome, and the next would wait out its lease.
      if (journal.state.isAtRest) await this.#leave();
      else this.#timer ??= setTimeout(() => this.leave(), LINGER);
      return result;
    } catch (error) {
      await this.#abandon();
      throw error;
    } finally {
      this.#turns.leave();
    }
  }

  /**
   * For a visit's last event, which then shares the next visit's commit. If that fails it is kept, so
   * no later visit goes without it. If none comes, it is committed as the lease is given back.
   */
  postpone({ state }: Journal, body: EventBody): void {
    this.#postponed = { body, at: Date.now(), after: state.length };
  }

  /** Gives the lease back. A later visit takes it again. */
  async leave(): Promise<void> {
    await this.#turns.enter();
    const journal = this.#journal;
    try {
      if (journal && this.#addPostponed(journal)) {
        await journal.commit();
        this.#postponed = undefined;
      }
      await this.#leave();
    } catch (error) {
      warn(`A step of run "${this.#runId}" was not recorded: ${messageOf(error)}`);
      await this.#abandon();
    } finally {
      this.#turns.leave();
    }
  }

  /** A journal that has moved on has it already, from a commit whose answer was lost, or is past it. */
  #addPostponed(journal: Journal): Postponed | undefined {
    const due = this.#postponed;
    if (due?.after === journal.state.length) journal.add(due.body, due.at);
    return due;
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

  /** The state may hold events that were never stored. */
  async #abandon(): Promise<void> {
    await this.#leave();
    this.#known = undefined;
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
