/**
 * The outside system. It lives in the supervising process, so no kill touches it, and it counts by
 * what a call means (its label), so that a call repeated under a new key is seen as a repeat.
 */
export class Ledger {
  /** How many times each label has taken effect. */
  applied = new Map();
  #results = new Map();
  #voided = new Set();

  /** Only with `once` does it recognise a key that it has seen. */
  apply({ label, key, attempt, once }) {
    if (this.#voided.has(`${key} ${attempt}`)) return { refused: "this attempt was voided" };
    if (!once || !this.#results.has(key)) {
      this.applied.set(label, (this.applied.get(label) ?? 0) + 1);
      this.#results.set(key, { receipt: label });
    }
    return this.#results.get(key);
  }

  /** "not_run" is a promise, so a request that is still on its way is voided first. */
  find({ key, attempt }) {
    if (this.#results.has(key)) return { result: this.#results.get(key) };
    this.#voided.add(`${key} ${attempt}`);
    return "not_run";
  }
}
