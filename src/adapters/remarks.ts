import { randomUUID } from "node:crypto";
import type { Delivery } from "../guest/delivery.js";

/** What the gate has to add to a result that keeps its own shape. Empty if there is nothing. */
export function remarksOn(delivery: Delivery): string {
  const standIn = randomUUID();
  return delivery
    .say(standIn)
    .split("\n")
    .filter((line) => !line.includes(standIn))
    .join("\n");
}
