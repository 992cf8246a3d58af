import { stripVTControlCharacters as plain } from "node:util";
import { maskSecrets, maskSecretsBetween } from "./secrets.js";

/** Kept beyond each cut, to find a secret that lies across it. A private key fits. */
const MARGIN = 8192;

/**
 * The start and the end of a program's output, which is where a compiler and a test runner say what
 * failed. It is given as plain text, with secrets masked.
 */
export class Ends {
  #head = "";
  #tail = "";
  #length = 0;
  readonly #half: number;

  constructor(characters: number) {
    this.#half = Math.ceil(characters / 2);
  }

  add(text: string): void {
    const kept = this.#half + MARGIN;
    const room = kept - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail = (this.#tail + text.slice(room)).slice(-kept);
    this.#length += text.length;
  }

  toString(): string {
    const half = this.#half;
    const kept = this.#head + this.#tail;
    const omitted = this.#length - 2 * half;
    if (omitted <= 0) return maskSecrets(plain(kept)).toWellFormed();
    const part = (start: number, end?: number): string => plain(kept.slice(start, end));
    const first = maskSecretsBetween("", part(0, half), part(half, half + MARGIN));
    const last = maskSecretsBetween(part(-half - MARGIN, -half), part(-half), "");
    return `${first}\n[${omitted} characters left out]\n${last}`.toWellFormed();
  }
}
