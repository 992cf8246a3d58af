import { Anchor, Button, Divider, Group, Paper, Stack, Text } from "@mantine/core";
import { ShieldPlus } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { EventOf, RunEvent } from "../../../src/journal/events";
import { LOSSES, SOURCES } from "../../../src/journal/phrases";
import { at, isAdmin } from "../api";
import type { Seed } from "../control/seed";
import { asJson, Diff, Value, Verbatim, Word } from "../parts/values";
import { Line, VerdictLines } from "../parts/verdict";
import { type CallEntry, proposalOf } from "./entries";

export function Consulted({
  event: { by, question, answer, error },
}: {
  event: EventOf<"consulted">;
}): ReactNode {
  return (
    <Line word={`${question.kind}`} like={error ? "error" : ""}>
      <Verbatim>{`for ${by}: ${error ?? JSON.stringify(answer)}`}</Verbatim>
    </Line>
  );
}

function Resolved({ event, asked }: { event: EventOf<"resolved">; asked: unknown }): ReactNode {
  const reason = event.answer === "rejected" && event.reason ? `: ${event.reason}` : "";
  return (
    <>
      <Line word={"via" in event ? "settled" : event.answer}>
        <Verbatim>{`${event.actor ? `by ${event.actor.id} ` : ""}at ${new Date(event.decidedAt).toLocaleString()}${reason}`}</Verbatim>
      </Line>
      {event.answer === "approved" && event.args && (
        <Diff before={asJson(asked)} after={asJson(event.args)} />
      )}
    </>
  );
}

function Happening({ event, call }: { event: RunEvent; call: CallEntry }): ReactNode {
  switch (event.type) {
    case "consulted":
      return <Consulted event={event} />;
    case "decision":
      return <VerdictLines verdict={event.verdict} />;
    case "intent":
      return event.child ? (
        <Line word="delegated">
          <Anchor component={Link} href={at`/runs/${event.child}`} inherit>
            Read the sub-agent's run
          </Anchor>
        </Line>
      ) : (
        event === call.events.at(-1) && <Line word="running" />
      );
    case "waiting":
      return (
        event.kind === "in_doubt" && (
          <Line word="in doubt" like="steer">
            <Verbatim>{event.reason}</Verbatim>
          </Line>
        )
      );
    case "resolved": {
      const asked = call.events.find((other) => other.type === "waiting" && other.id === event.id);
      return <Resolved event={event} asked={Object(asked).args} />;
    }
    case "lost":
      return (
        <Line word="unknown" like="steer">
          <Verbatim>{`No result: ${LOSSES[event.why]}. ${event.error ?? ""}`}</Verbatim>
        </Line>
      );
    case "not_run":
      return <Line word="not run">It did not take effect, says {SOURCES[event.via]}.</Line>;
    case "result": {
      const { status, value, verdict } = event;
      return (
        <>
          <Line
            word={status === "ok" ? "ran" : status.replace("_", " ")}
            like={status === "ok" ? "ran" : "failed"}
          >
            {verdict?.decision === "deny" ? (
              "The result was withheld."
            ) : (
              <Value value={verdict?.result ?? value} />
            )}
          </Line>
          <VerdictLines verdict={verdict} before={value} />
        </>
      );
    }
    default:
      return null;
  }
}

export function Call({ call, agent }: { call: CallEntry; agent: string | undefined }): ReactNode {
  const { part, events, isCorrection } = call;
  const proposal = proposalOf(part);
  const verdict = events.find((event) => event.type === "decision")?.verdict;
  const seed: Seed = { agent, tool: part.tool, args: verdict?.before ?? verdict?.args ?? {} };
  return (
    <Paper component="article" aria-label={`Call to ${part.tool}`} p="sm">
      <Stack gap="xs">
        <Group gap="xs">
          <Text fw={600} ff="monospace" size="sm">
            <Verbatim>{part.tool}</Verbatim>
          </Text>
          {isCorrection && <Word like="allow">corrected</Word>}
          {verdict?.decision === "allow" && !isCorrection && !verdict.changes && (
            <Word like="allow">allowed</Word>
          )}
          {isAdmin() && (
            <Button
              renderRoot={(props) => <Link href="/controls/_new" state={seed} {...props} />}
              variant="subtle"
              size="compact-xs"
              ml="auto"
              leftSection={<ShieldPlus size={14} />}
            >
              Make a control from this call
            </Button>
          )}
        </Group>
        <Value value={proposal} />
        {events.length > 0 && <Divider />}
        {events.map((event) => (
          <Happening key={event.seq} event={event} call={call} />
        ))}
      </Stack>
    </Paper>
  );
}
