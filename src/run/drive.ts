import { randomBytes } from "node:crypto";
import { Stopper } from "../base/deadline.js";
import { ReinsError } from "../base/errors.js";
import { Prompt } from "../context/prompt.js";
import { chained } from "../controls/history.js";
import { actorUnder } from "../controls/served.js";
import type { Actor } from "../controls/types.js";
import type { RunEvent } from "../journal/events.js";
import { checkIsRoot } from "../journal/family.js";
import { type Mail, type Message, post } from "../journal/inbox.js";
import { Journal } from "../journal/journal.js";
import { leaseLength, notFound, takeLease } from "../journal/lease.js";
import type { Allowance, Outcome } from "../journal/outcome.js";
import { readRun } from "../journal/read.js";
import { RunState } from "../journal/state.js";
import type { Store } from "../journal/store.js";
import { vaultOf } from "../journal/vault.js";
import { consulting } from "./consult.js";
import { loop } from "./loop.js";
import { Repetition } from "./repetition.js";
import { hasReaders, type Plan, type Run, type StopReason } from "./run.js";
import { screenMessage } from "./screen.js";
import { outcomeOf } from "./wind-up.js";

export interface DriveRequest {
  runId: string;
  /** With none, the run must exist, and a live owner is refused and not waited for. */
  message?: Message;
  actor?: Actor;
  signal?: AbortSignal;
  /** Whether to go on to the run's later messages. Always so when there is no message. */
  drains?: boolean;
  /** Set by the server that hosts the run. */
  isHost?: true;
  onEvent?(event: RunEvent): void;
  onText?(text: string): void;
  onSubEvent?: Run["onSubEvent"];
  /** For a sub-agent's run. */
  parent?: { state: RunState; allowance: Allowance };
  /** Called if the run has another owner, before waiting for it. */
  onHeld?(): void;
}

/** Becomes a run's owner, takes it as far as it goes, and lets go. */
export async function drive(plan: Plan, store: Store, given: DriveRequest): Promise<Outcome> {
  const { runId, message, signal, onEvent } = given;
  if (!given.parent) checkIsRoot(runId);
  const leaseMs = leaseLength();
  const stopper = new Stopper<StopReason>();
  const interrupt = (): void => stopper.stop("interrupted");
  if (signal?.aborted) interrupt();
  signal?.addEventListener("abort", interrupt);
  let state = new RunState(runId);
  let journal: Journal | undefined;
  try {
    const request = actingFor(store.actor ? await store.actor() : plan.controls.actor, given);
    const row = await takeLease(store, runId, {
      leaseMs,
      stopper,
      isHost: request.isHost,
      create: message !== undefined,
      ifAlive: message ? "wait" : "refuse",
      async onHeld() {
        state = await readRun(store, runId);
        const masked = await screened(plan, store, state, request);
        checkCaller(state, plan, masked);
        // Once it is in the inbox, the message no longer depends on this process.
        if (masked.message && !state.tasks.has(masked.message.messageId))
          await post(store, runId, masked.message);
        request.onHeld?.();
      },
    });
    if (!row) return outcomeOf(state, { status: "cancelled", reason: "interrupted" });
    journal = await Journal.open(store, row, {
      leaseMs,
      onEvent,
      onStop: (why) => stopper.stop(why),
    });
    state = journal.state;
    return await driveOwned(journal, plan, {
      ...(await screened(plan, store, state, request)),
      stopper,
    });
  } catch (error) {
    const isOusted = journal && error instanceof ReinsError && error.code === "busy";
    if (!(error instanceof ReinsError) || (error.code !== "store" && !isOusted)) throw error;
    // This cannot be journalled. The journal ends as it would after a crash, and resumes the same way.
    stopper.stop("ousted");
    return {
      runId,
      status: "failed",
      reason: error.message,
      steps: state.steps,
      usage: state.usage,
    };
  } finally {
    signal?.removeEventListener("abort", interrupt);
    await journal?.close();
  }
}

/** `request` for the actor that a key carries, if it carries one. */
function actingFor(carried: Actor | undefined, request: DriveRequest): DriveRequest {
  if (!carried) return request;
  const actor = actorUnder(carried, request.actor);
  return { ...request, actor, message: request.message && { ...request.message, actor } };
}

/** `request` with its message masked, as it will be stored. It also gives `state` its vault. */
export async function screened(
  plan: Plan,
  store: Store,
  state: RunState,
  request: DriveRequest,
): Promise<DriveRequest> {
  state.vault = vaultOf(store, state.id);
  state.agent ||= plan.agent;
  const controls = await plan.controls.refresh();
  return {
    ...request,
    message: request.message && (await screenMessage(controls, state, request.message)),
  };
}

async function driveOwned(
  journal: Journal,
  plan: Plan,
  request: DriveRequest & { stopper: Run["stopper"] },
): Promise<Outcome> {
  const { state } = journal;
  const { runId, message, actor, signal, stopper, onText, onSubEvent, parent } = request;
  const allowance = parent?.allowance;
  const drains = request.drains ?? message === undefined;
  const isNew = state.length === 0;
  if (isNew && !message) throw notFound(runId);
  if (!isNew) checkCaller(state, plan, request, journal.mail);

  const own = message && state.tasks.get(message.messageId);
  if (own?.outcome && own !== state.task && !drains) return own.outcome;
  // A message that cannot start at once joins the queue, where it outlives this process.
  const { standing } = state;
  const isClear = state.calls.length === 0 && journal.mail.length === 0;
  const canStart = isClear && (standing === "over" || standing === "stalled");
  if (message && !own && !canStart) await journal.post(message);

  const context = (canStart && !own && message?.context) || state.context;
  const equipment = await plan.equip(
    { runId, actor: actor ?? state.actor, context },
    hasReaders(state),
  );
  if (isNew) {
    journal.add({
      type: "started",
      agent: plan.agent,
      actor,
      nonce: randomBytes(12).toString("hex"),
      allowance,
    });
  } else {
    journal.addBeforeNext({ type: "resumed", actor, allowance });
    // Controls must see the caller's scopes from the first decision on.
    state.actor = actor ?? state.actor;
    state.allowance = allowance;
  }
  if (equipment.configuration.digest !== state.configuration?.digest) {
    journal.addBeforeNext({ type: "configured", ...equipment.configuration });
  }
  // Journalled, since a doubt may hold the message up until another process resumes the run.
  const isInTheWay = standing === "stalled" && state.calls.length > 0 && !state.task.isSuperseded;
  if (message && !own && isInTheWay)
    journal.add({ type: "superseded", messageId: message.messageId });
  if (parent) {
    const { inputs, history } = parent.state.tree ?? parent.state;
    state.tree = { inputs, history: chained(history, state.history) };
  }
  const run: Run = {
    plan,
    journal,
    state,
    equipment,
    stopper,
    signal,
    actor,
    message,
    drains,
    onText,
    onSubEvent,
    prompt: new Prompt(plan.instructions, plan.offload ? plan.portions : undefined),
    repetition: plan.loopDetection ? new Repetition() : undefined,
    reconciled: new Set(),
    startedAt: Date.now(),
  };
  state.consult = consulting(run);
  return loop(run);
}

function checkCaller(
  state: RunState,
  plan: Plan,
  { actor, message }: DriveRequest,
  queue: readonly Mail[] = [],
): void {
  const refuse = (cause: string, mend = "Use another id."): never => {
    throw new ReinsError("conflict", `Run "${state.id}" ${cause}. ${mend}`);
  };
  if (state.loop) refuse(`is driven by ${state.loop}, and not by Reins' own loop`);
  if (state.agent !== plan.agent)
    refuse(`belongs to the agent "${state.agent}", not "${plan.agent}"`);
  if (actor && actor.id !== state.actor?.id) refuse(`belongs to another actor than "${actor.id}"`);
  const queued = queue.find(
    (mail): mail is Message => mail.type === "message" && mail.messageId === message?.messageId,
  );
  const sent = message && (state.tasks.get(message.messageId)?.message ?? queued?.text);
  if (message && sent !== undefined && sent !== message.text) {
    refuse(
      `already has a different message "${message.messageId}"`,
      "Send this one as a new message.",
    );
  }
}
