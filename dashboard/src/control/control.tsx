import { Alert, Anchor, Grid, Group, Paper, Stack, Tabs, Text } from "@mantine/core";
import { useDebouncedValue, useWindowEvent } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { count } from "../../../src/base/words";
import type { ControlView } from "../../../src/server/routes/controls";
import type { Review } from "../../../src/server/routes/drafts";
import { at, isAdmin, request, useGet, withQuery } from "../api";
import { Loaded, Page } from "../parts/page";
import { Verbatim, When, Word } from "../parts/values";
import { firstDraft, keyOnLine, type Seed } from "./draft";
import { Editor } from "./editor";
import { FORM_KEYS, Form } from "./form";
import { History } from "./history";
import { Delete, Save } from "./save";
import { Backtest, TryStep } from "./trials";

/** Undefined until the server has looked at this very text. */
function useReview(text: string): Review | undefined {
  const [settled] = useDebouncedValue(text, 250);
  const { data } = useQuery({
    queryKey: ["review", settled],
    queryFn: () => request<Review>("POST", "/v1/drafts/review", { text: settled }),
    enabled: isAdmin(),
    gcTime: 0,
  });
  return settled === text ? data : undefined;
}

function Remarks({ problems, color }: { problems: Review["problems"]; color: string }): ReactNode {
  return problems.map(({ line, message }) => (
    <Alert key={`${line} ${message}`} color={color} py="xs">
      <Verbatim>{`${line ? `Line ${line}: ` : ""}${message}`}</Verbatim>
    </Alert>
  ));
}

/** Unsaved drafts, so that a look at another page loses none. */
const drafts = new Map<string, { text: string; base: ControlView | undefined }>();

function Workbench({ latest }: { latest?: ControlView }): ReactNode {
  const seed: Seed | undefined = (!latest && history.state) || undefined;
  const place = latest?.name ?? JSON.stringify([seed]);
  const [{ text, base }, setDraft] = useState(
    () => drafts.get(place) ?? { text: latest?.text ?? firstDraft(seed), base: latest },
  );
  const [tab, setTab] = useState<string | null>(
    latest?.isDeleted ? "history" : latest?.format === "agent-control" ? "yaml" : "form",
  );
  const update = (draft: { text: string; base: ControlView | undefined }): void => {
    if (draft.text === draft.base?.text) drafts.delete(place);
    else drafts.set(place, draft);
    setDraft(draft);
  };
  const setText = (next: string): void => update({ text: next, base });
  const rebase = (next: ControlView, nextText = text): void =>
    update({ text: nextText, base: next });
  useWindowEvent("beforeunload", (event) => drafts.has(place) && event.preventDefault());

  const review = useReview(text);
  const { problems = [], warnings = [], passed = 0 } = review ?? {};
  const keyOf = ({ line }: Review["problems"][number]): string => `${keyOnLine(text, line)}`;
  const errorAt = (key: string): string | undefined =>
    problems.find((one) => keyOf(one) === key)?.message;
  const unplaced = problems.filter((one) => tab !== "form" || !FORM_KEYS.includes(keyOf(one)));
  const mayEdit = isAdmin();
  return (
    <Grid>
      <Grid.Col span={{ base: 12, lg: mayEdit ? 7 : 12 }}>
        <Paper p="md">
          <Tabs value={tab} onChange={setTab} keepMounted={false}>
            <Tabs.List mb="md">
              <Tabs.Tab value="form">Form</Tabs.Tab>
              <Tabs.Tab value="yaml">YAML</Tabs.Tab>
              {base && <Tabs.Tab value="history">History</Tabs.Tab>}
              <Text size="xs" c="dimmed" ml="auto" my="auto" role="status">
                {[
                  base && text !== base.text && "Not saved",
                  passed > 0 && `${count(passed, "test")} passed`,
                ]
                  .filter(Boolean)
                  .join(" · ")}
              </Text>
            </Tabs.List>
            <Tabs.Panel value="form">
              <Form
                key={base?.version}
                text={text}
                isNew={!base}
                isReadOnly={!mayEdit}
                errorAt={errorAt}
                onChange={setText}
              />
            </Tabs.Panel>
            <Tabs.Panel value="yaml">
              <Editor text={text} review={review} isReadOnly={!mayEdit} onChange={setText} />
            </Tabs.Panel>
            <Tabs.Panel value="history">
              {base && (
                <History name={base.name} onRolledBack={(saved) => rebase(saved, saved.text)} />
              )}
            </Tabs.Panel>
          </Tabs>
          {mayEdit && tab !== "history" && (
            <Stack gap="xs" mt="md">
              <Remarks problems={unplaced} color="red" />
              <Remarks problems={warnings} color="yellow" />
              <Save
                text={text}
                base={base}
                latest={latest}
                isBroken={problems.length > 0}
                onRebase={rebase}
              />
            </Stack>
          )}
        </Paper>
      </Grid.Col>
      {mayEdit && (
        <Grid.Col span={{ base: 12, lg: 5 }}>
          <Stack>
            <Backtest text={text} />
            <TryStep text={text} seed={seed} onChange={setText} />
          </Stack>
        </Grid.Col>
      )}
    </Grid>
  );
}

function Stored({ name }: { name: string }): ReactNode {
  const control = useGet<ControlView>(at`/v1/controls/${name}`);
  const { data } = control;
  const about = data && (
    <Group gap="xs" mt={4}>
      <Word>{data.isDeleted ? "deleted" : data.mode}</Word>
      <span>
        Version {data.version}, by {data.author}, <When at={data.updatedAt} />
      </span>
      <Anchor component={Link} href={withQuery("/audit", { control: name })} inherit>
        See its matches
      </Anchor>
    </Group>
  );
  return (
    <Page
      title={name}
      about={about}
      actions={data && !data.isDeleted && isAdmin() && <Delete control={data} />}
    >
      <Loaded query={control}>{(latest) => <Workbench latest={latest} />}</Loaded>
    </Page>
  );
}

export default function Control({ name }: { name?: string }): ReactNode {
  if (name !== undefined) return <Stored name={name} />;
  return (
    <Page
      title="New control"
      about="Backtest it on past runs, watch it in shadow, then enforce it."
    >
      <Workbench />
    </Page>
  );
}
