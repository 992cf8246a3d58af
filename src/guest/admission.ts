import { messageOf, ReinsError } from "../base/errors.js";
import { canonical, clone, type JsonObject, toJson, toJsonText, tryParse } from "../base/json.js";
import { sentence } from "../base/words.js";
import { describeWait } from "../context/observations.js";
import { pauseOf } from "../controls/served.js";
import type { Cleared, Judgement } from "../gate/gate.js";
import { maskProposal } from "../gate/redaction.js";
import { type Revealed, reveal } from "../gate/reveal.js";
import type { Verdict } from "../gate/verdict.js";
import { type Call, idempotencyKey, proposalOf } from "../journal/call.js";
import type { CallPart, EventOf } from "../journal/events.js";
import type { WaitingItem } from "../journal/outcome.js";
import type { RunState } from "../journal/state.js";
import { judgeCall } from "../run/dispatch.js";
import { intend } from "../run/execute.js";
import { settle } from "../run/recover.js";
import type { Gated } from "../run/run.js";
import { raiseDoubt, requestApproval } from "../run/waiting.js";
import { conclude } from "../run/wind-up.js";
import { askedUnder, skip, takeAnswer } from "./answers.js";
import { type Delivery, deliveryOf } from "./delivery.js";
import type { Seat } from "./seat.js";
import type { GuestTool } from "./tools.js";

/** A call that another's loop is about to make. */
export interface GuestCall {
  tool: GuestTool;
  args: unknown;
  /** The loop's own id for it. A call that is brought again under its id does not run twice. */
  key?: string;
  /** The loop puts an `ask` with no `by` to its own user, and runs the call only on a yes. */
  promptsUser?: boolean;
  /** If it has paused the loop before, it is held again, whatever has been answered since. */
  pausesAgain?: boolean;
  /** Another process will report its result. */
  endsElsewhere?: boolean;
  /** No model call that Reins saw led to it. */
  isOwnStep?: boolean;
  /** Controls that another gate has applied to it already. */
  settled?: string[];
}

/** The call may run, and its intent is committed. */
export interface Clearance {
  readonly type: "cleared";
  readonly id: string;
  /** What to run it with. */
  readonly args: JsonObject;
  /** The same, as the schema library of a tool that the gate was given reads them. */
  readonly value: unknown;
  /** Whether those differ from what was proposed, defaults aside. */
  readonly isChanged: boolean;
  readonly idempotencyKey: string;
  /** With `promptsUser`: what to ask. */
  readonly question: string | undefined;
  readonly conceal: Revealed["conceal"] | undefined;
}

/** The call waits for a person. */
export interface Hold {
  readonly type: "waiting";
  readonly item: WaitingItem;
  /** For a model that has to go on without it. */
  readonly words: string;
}

export type Admission = Clearance | Hold | Delivery;

/** Calls that are under way in this process have to end before this one can be judged. */
export const NOT_YET = Symbol("not yet");

/** One call's way to the gate, which can take several visits. */
export class Applicant {
  readonly #seat: Seat;
  readonly #given: GuestCall;
  #call: Call | undefined;

  constructor(seat: Seat, given: GuestCall) {
    this.#seat = seat;
    this.#given = given;
  }

  /** Takes the call as far as it can go now. With `isLate`, it waits for no other call. */
  async advance(run: Gated, isLate: boolean): Promise<Admission | typeof NOT_YET> {
    const { underWay } = this.#seat;
    const item = this.#given.pausesAgain && askedUnder(run.state, `${this.#given.key}`);
    if (item) return { type: "waiting", item, words: describeWait(item) };
    for (;;) {
      const found = await this.#standing(run);
      if ("type" in found) return found;
      const { call } = found;
      if (call.intent && underWay.has(call.part.id)) {
        if (!isLate) return NOT_YET;
        throw new ReinsError("busy", `The call ${this.#given.key} is still under way.`);
      }
      if (call.intent && this.#given.endsElsewhere) return clearance(run.state, call, call.intent);
      if (call.intent) {
        doubt(run, call, call.intent);
        continue;
      }
      const provisional = run.state.history.provisionalAnswers;
      const now = Date.now();
      const judgement = await this.#judge(run, call, now);
      // A rule looked at a call that has yet to end, as frameworks run a reply's calls side by side.
      if (underWay.size > 0 && run.state.history.provisionalAnswers > provisional) {
        if (!isLate) return NOT_YET;
        skip(
          run,
          call,
          "An earlier call that a rule must see is still under way. Try again later.",
        );
        continue;
      }
      const admission = await this.#act(run, call, judgement, now);
      if (admission) return admission;
    }
  }

  /**
   * For a loop that can pause only before it runs anything. It opens a request if the call would ask,
   * and otherwise leaves no trace. `args` are there if a rule would change them.
   */
  async preview(run: Gated): Promise<{ hold?: Hold; args?: JsonObject }> {
    const part = await this.#part(run);
    const known = recognise(run.state, part);
    if (!known) {
      const { verdict } = await this.#judge(run, { part, attempts: 0 }, Date.now());
      if (verdict.decision !== "ask") return rewrittenBy(verdict);
    }
    const found = await this.#standing(run);
    if ("type" in found) return found.type === "waiting" ? { hold: found } : {};
    if (found.call.intent) return {};
    const now = Date.now();
    const judgement = await this.#judge(run, found.call, now);
    if (judgement.verdict.decision !== "ask") return rewrittenBy(judgement.verdict);
    await this.#act(run, found.call, judgement, now);
    return { hold: await hold(run, found.call) };
  }

  /** Where the call stands, unless it is the gate's turn. */
  async #standing(run: Gated): Promise<Hold | Delivery | { call: Call }> {
    const barrier = this.#seat.barrier(run);
    const id = this.#call?.part.id;
    const call =
      run.state.calls.find(({ part }) => part.id === id) ??
      this.#call ??
      enter(run, await this.#part(run));
    this.#call = call;
    if (call.waiting) await takeAnswer(run, call.waiting);
    if (call.settlement) await settle(run, call);
    if (barrier && !call.end && !call.intent) {
      const reason = "reason" in barrier ? barrier.reason : "";
      const why = reason === "paused" ? pauseOf(run.state.agent) : `The run has ended: ${reason}`;
      skip(run, call, sentence(why));
    }
    if (call.end) return deliveryOf(call, call.end);
    return call.waiting ? hold(run, call) : { call };
  }

  async #part({ state, plan, equipment }: Gated): Promise<CallPart> {
    const { tool: described, args, key, settled } = this.#given;
    const tool = described.name.slice(0, 200);
    const { mcp } = described;
    // One character over the limit is enough for the gate to refuse it.
    const input = toJsonText(args ?? {}).slice(0, plan.limits.argumentBytes + 1);
    const id = `call_${state.length + 1}`;
    const part: CallPart = { type: "call", id, wireId: key, tool, input, mcp, settled };
    const { controls } = equipment.gate.settings;
    if (!controls.redacts) return part;
    const masked = await maskProposal(controls, { tool, mcp }, input, state.facts(Date.now()));
    if (masked.matches.length === 0) return part;
    return { ...part, input: masked.value, masks: masked.matches };
  }

  #judge(run: Gated, call: Call, now: number): Promise<Judgement> {
    const proposal = { promptsUser: this.#given.promptsUser, ...proposalOf(call) };
    return judgeCall(run, proposal, run.state.facts(now, { call: call.part.id }));
  }

  /** Journals a judgement. Gives nothing if the call did not start. */
  async #act(
    run: Gated,
    call: Call,
    judgement: Judgement,
    now: number,
  ): Promise<Clearance | undefined> {
    const { verdict, cleared } = judgement;
    const decision = {
      type: "decision",
      call: call.part.id,
      tool: call.part.tool,
      verdict,
    } as const;
    if (!cleared) {
      run.journal.add(decision, now);
      if (verdict.decision === "ask") requestApproval(run, call, judgement);
      return undefined;
    }
    let revealed: Revealed | undefined;
    try {
      const { revealing } = cleared.tool;
      revealed = revealing && (await reveal(revealing, cleared.args, run.state.vault));
    } catch (error) {
      if (error instanceof ReinsError) throw error;
      run.journal.add(decision, now);
      skip(run, call, messageOf(error));
      return undefined;
    }
    const intended = await intend(run, call, cleared, [decision, now]);
    if (!intended) return undefined;
    await run.journal.commit();
    if (!this.#given.endsElsewhere) this.#seat.underWay.add(call.part.id);
    return clearance(run.state, call, intended.intent, cleared, revealed);
  }
}

function enter({ journal, state }: Gated, part: CallPart): Call {
  const known = recognise(state, part);
  if (!known) journal.add({ type: "proposed", part });
  else if (known.part.wireId !== part.wireId)
    journal.add({ type: "proposed", part: { ...known.part, wireId: part.wireId } });
  return known ?? state.call(part.id);
}

function rewrittenBy({ changes, args }: Verdict): { args?: JsonObject } {
  return changes ? { args } : {};
}

/** The call that `part` brings back: the one with its id, or else one that was asked for earlier and has not run. */
function recognise(state: RunState, { wireId, tool, input }: CallPart): Call | undefined {
  const isSame = ({ part }: Call): boolean =>
    part.tool === tool &&
    (part.input === input || canonical(tryParse(part.input) ?? 0) === canonical(tryParse(input)));
  const keyed = wireId === undefined ? undefined : state.proposals.get(wireId);
  // Frameworks retry a tool that throws under the same id.
  const hasFailed = keyed?.end?.type === "result" && ["error", "failed"].includes(keyed.end.status);
  if (keyed && !hasFailed && isSame(keyed)) return keyed;
  // Two like calls of one reply are two calls.
  const isSibling = (call: Call): boolean =>
    state.proposals.get(`${call.part.wireId}`) === call && state.facts(0).reply().calls.length > 0;
  return state.calls.find(
    (call) => call.verdict && (call.waiting || !call.intent) && isSame(call) && !isSibling(call),
  );
}

async function hold({ journal, state }: Gated, call: Call): Promise<Hold> {
  const { waiting } = state;
  await conclude(journal, { status: "waiting", waiting });
  const item = waiting.find(({ id }) => id === call.waiting?.id) as WaitingItem;
  return { type: "waiting", item, words: describeWait(item) };
}

/** For a call that was started by a process which never said how it ended. */
function doubt({ journal }: Gated, call: Call, intent: EventOf<"intent">): void {
  journal.add({ type: "lost", call: intent.call, tool: intent.tool, why: "crash" });
  if (intent.effect !== "read") raiseDoubt(journal, call, intent);
}

function clearance(
  state: RunState,
  { part, verdict, restart }: Call,
  intent: EventOf<"intent">,
  cleared?: Cleared,
  revealed?: Revealed,
): Clearance {
  const changes = verdict?.changes ?? verdict?.repairs ?? revealed;
  return {
    type: "cleared",
    id: part.id,
    // A copy, so that a tool cannot change what later controls see.
    args: revealed ? (toJson(revealed.value) as JsonObject) : clone(intent.input ?? intent.args),
    value: (revealed ?? cleared)?.value,
    isChanged: Boolean(changes || restart?.isEdited || part.masks?.some(({ shadow }) => !shadow)),
    idempotencyKey: idempotencyKey(state, part.id),
    question: intent.ifApproved && verdict?.message,
    conceal: revealed?.conceal,
  };
}
