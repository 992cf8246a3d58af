import { agentRoutes as foreignAgents } from "./agent-control/agents.js";
import { controlRoutes as foreignControls } from "./agent-control/controls.js";
import { evaluationRoutes } from "./agent-control/evaluation.js";
import { eventRoutes } from "./agent-control/events.js";
import { policyRoutes } from "./agent-control/policies.js";
import type { Route } from "./route.js";
import { agentRoutes } from "./routes/agents.js";
import { approvalRoutes } from "./routes/approvals.js";
import { auditRoutes } from "./routes/audit.js";
import { checkRoutes } from "./routes/checks.js";
import { controlRoutes } from "./routes/controls.js";
import { draftRoutes } from "./routes/drafts.js";
import { hookRoutes } from "./routes/hooks.js";
import { keyRoutes } from "./routes/keys.js";
import { runRoutes } from "./routes/runs.js";
import { sessionRoutes } from "./routes/sessions.js";
import { storeRoutes } from "./routes/store.js";

export const ROUTES: readonly Route[] = [
  ...[sessionRoutes, keyRoutes, agentRoutes, controlRoutes, draftRoutes, checkRoutes].flat(),
  ...[runRoutes, approvalRoutes, auditRoutes, storeRoutes, hookRoutes].flat(),
  ...[foreignAgents, foreignControls, policyRoutes, evaluationRoutes, eventRoutes].flat(),
];
