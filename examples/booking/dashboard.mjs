// npm run dashboard [-- --port N --db PATH]
// Hosts the booking agent with all its rules on the server, so that you can change them there.
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { agent, ReinsError } from "reins";
import { serve } from "reins/server";
import { seed } from "./seed.mjs";
import { standIn } from "./stand-in.mjs";

const { REINS_MODEL, REINS_BASE_URL } = process.env;
const { values } = parseArgs({
  options: { port: { type: "string" }, db: { type: "string", default: ".reins/dashboard.db" } },
});

const booking = agent({
  name: "booking",
  description: 'Try "Book Grand Hotel for 15 guests, and pay".',
  model: REINS_MODEL || standIn(),
  baseUrl: (REINS_MODEL && REINS_BASE_URL) || undefined,
  instructions: "You book hotels. Use the tools, then tell the user what happened.",
  tools: [{ module: fileURLToPath(new URL("tools.mjs", import.meta.url)) }],
  limits: { steps: 8 },
});

// That the database is new is no news here.
const log = (line) => line.startsWith("No server has used") || console.error(line);
const port = values.port && Number(values.port);
const server = await serve({ agents: [booking], db: values.db, port, log }).catch((error) => {
  if (!(error instanceof ReinsError)) throw error;
  console.error(error.message);
  process.exit(2);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => server.close());

const key = server.adminKey ?? process.env.REINS_ADMIN_KEY;
if (key && REINS_MODEL) console.log(`Making three runs with ${REINS_MODEL}.`);
if (key) await seed(server.url, key);
if (server.adminKey) console.log(`The admin key, shown only this once: ${server.adminKey}`);
if (!REINS_MODEL) console.log("A script stands in for the model. For a real one, set REINS_MODEL.");
console.log(`\nSign in, within 15 minutes: ${await server.signInLink()}`);
