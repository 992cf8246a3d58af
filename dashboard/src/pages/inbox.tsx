import { Anchor, Button, Code, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { shorten } from "../../../src/base/words";
import type { PendingItem } from "../../../src/run/decide";
import type { RunView } from "../../../src/server/routes/runs";
import { at, useGet } from "../api";
import { Boundary } from "../parts/boundary";
import { Empty, Loaded, Page } from "../parts/page";
import { Verbatim } from "../parts/values";
import { Request } from "../run/request";

const AT_ONCE = 20;

function Context({ item }: { item: PendingItem }): ReactNode {
  const run = useGet<RunView>(at`/v1/runs/${item.runId}`, { isLive: false }).data;
  const said = run?.inputs.at(-1);
  return (
    <Text size="sm" c="dimmed">
      {said !== undefined && (
        <Verbatim>{`${run?.actor ?? "The user"} said: “${shorten(said, 500)}” `}</Verbatim>
      )}
      <Anchor component={Link} href={at`/runs/${item.runId}`} inherit>
        Read the run
      </Anchor>
    </Text>
  );
}

export function Inbox(): ReactNode {
  const items = useGet<PendingItem[]>("/v1/approvals");
  const [shown, setShown] = useState(AT_ONCE);
  return (
    <Page title="Inbox" about="Calls that wait for a person, the oldest first." width={760}>
      <Loaded query={items}>
        {(all) => (
          <>
            {all.length === 0 && (
              <Empty title="Nothing is waiting">
                A call comes here when a control with <Code>ask</Code> holds it, or when nobody
                knows whether it happened. Add such a control under{" "}
                <Anchor component={Link} href="/controls" inherit>
                  Controls
                </Anchor>
                .
              </Empty>
            )}
            {all.slice(0, shown).map((item) => (
              <Boundary key={item.id} what={item.id}>
                <Request item={item}>
                  <Context item={item} />
                </Request>
              </Boundary>
            ))}
            {all.length > shown && (
              <Button variant="default" mx="auto" onClick={() => setShown(shown + AT_ONCE)}>
                Show more of {all.length}
              </Button>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
