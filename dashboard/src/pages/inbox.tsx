import { Anchor, Code } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { PendingItem } from "../../../src/run/decide";
import { useGet } from "../api";
import { Empty, Loaded, Page } from "../parts/page";
import { Requests } from "../run/requests";

export function Inbox(): ReactNode {
  const items = useGet<PendingItem[]>("/v1/approvals");
  return (
    <Page title="Inbox" about="Calls that wait for a person, the oldest first." width={760}>
      <Loaded query={items}>
        {(pending) => (
          <>
            <Requests pending={pending} />
            {pending.length === 0 && (
              <Empty title="Nothing is waiting">
                A call comes here when a control with <Code>ask</Code> holds it, or when nobody
                knows whether it happened. Add such a control under{" "}
                <Anchor component={Link} href="/controls" inherit>
                  Controls
                </Anchor>
                .
              </Empty>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
