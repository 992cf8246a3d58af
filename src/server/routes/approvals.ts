import { z } from "zod";
import { approveShape, reasonShape, settleShape } from "../../agent/options.js";
import { fields } from "../../base/shape.js";
import type { Actor } from "../../controls/types.js";
import { ownershipOf } from "../../plane/ownership.js";
import {
  type Answer,
  decide,
  type PendingItem,
  pendingItems,
  settlement,
} from "../../run/decide.js";
import { deciderFor } from "../access.js";
import { ANY_ROLE, PEOPLE, type Request, route } from "../route.js";
import { pendingShape } from "../shapes.js";

/** `resumes` says whether a server goes on with the run, or its agent's own process must. */
export type Decided = PendingItem & { resumes: boolean };

const decidedShape = z.intersection(pendingShape, z.object({ resumes: z.boolean() }));

export async function answer(
  { plane, key }: Request,
  id: string,
  given: Answer,
  actor: Actor | undefined,
): Promise<Decided> {
  const item = await decide(plane.store, id, given, deciderFor(key, actor));
  const before = await ownershipOf(plane.store, item.runId);
  // A journal that a key uploaded must never steer this process's tools.
  const isLocal = before?.keyId === 0 && !before.isHosted;
  const resumes = isLocal ? await plane.host.adopt(item.runId, item.agent) : before?.isHosted;
  return { ...item, resumes: resumes === true };
}

export const approvalRoutes = [
  route("GET /v1/approvals", {
    summary: "The calls that wait for a person, oldest first. An agent's key gets its own runs'",
    roles: ANY_ROLE,
    query: fields({ agent: z.string().optional() }),
    reply: z.array(pendingShape),
    async handle({ plane: { store }, key, query }) {
      const items = await pendingItems({
        list: (filter) => store.list(filter, key.role === "agent" ? key.id : undefined),
        inbox: (runId) => store.inbox(runId),
      });
      return items.filter(({ agent }) => (query.agent ?? agent) === agent);
    },
  }),

  route("POST /v1/approvals/{id}/approve", {
    summary: "Let a waiting call run, with its own arguments or with others",
    roles: PEOPLE,
    body: approveShape,
    reply: decidedShape,
    handle: (request) => {
      const { actor, args } = request.body;
      return answer(request, request.params.id, { answer: "approved", args }, actor);
    },
  }),

  route("POST /v1/approvals/{id}/reject", {
    summary: "Refuse a waiting call. The model is told the reason",
    roles: PEOPLE,
    body: reasonShape,
    reply: decidedShape,
    handle: (request) => {
      const { actor, reason } = request.body;
      return answer(request, request.params.id, { answer: "rejected", reason }, actor);
    },
  }),

  route("POST /v1/approvals/{id}/settle", {
    summary: "Say how a call in doubt turned out",
    roles: PEOPLE,
    body: settleShape,
    reply: decidedShape,
    handle: (request) =>
      answer(request, request.params.id, settlement(request.body.result), request.body.actor),
  }),
];
