import { Button, Group, Stack, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import type { ControlView, VersionView } from "../../../src/server/routes/controls";
import { at, isAdmin, request, tell, useChange, useGet } from "../api";
import { Loaded } from "../parts/page";
import { Diff, Verbatim, When, Word } from "../parts/values";

const AT_ONCE = 10;

export function History({
  name,
  onRolledBack,
}: {
  name: string;
  onRolledBack(control: ControlView): void;
}): ReactNode {
  const versions = useGet<VersionView[]>(at`/v1/controls/${name}/versions`, { isLive: false });
  const [shown, setShown] = useState(AT_ONCE);
  const rollBack = useChange(
    (to: number) =>
      request<ControlView>("POST", at`/v1/controls/${name}/rollback`, {
        to,
        base: versions.data?.[0]?.version,
      }),
    {
      onDone(control, to) {
        tell(`Version ${to} is back, as version ${control.version}.`);
        onRolledBack(control);
      },
      tellsError: true,
    },
  );
  return (
    <Loaded query={versions}>
      {(all) => (
        <Stack gap="lg">
          {all.slice(0, shown).map(({ version, author, at: time, note, text }, age) => (
            <Stack key={version} gap={6}>
              <Group gap="xs">
                <Text size="sm" fw={600}>
                  Version {version}
                </Text>
                {text === undefined ? (
                  <Word like="deny">deleted</Word>
                ) : (
                  age === 0 && <Word like="enforce">current</Word>
                )}
                <Text size="sm" c="dimmed">
                  by {author}, <When at={time} />
                </Text>
                {isAdmin() && text !== undefined && text !== all[0]?.text && (
                  <Button
                    variant="default"
                    size="compact-sm"
                    ml="auto"
                    disabled={rollBack.isPending}
                    onClick={() => rollBack.mutate(version)}
                  >
                    Roll back to {version}
                  </Button>
                )}
              </Group>
              {note && (
                <Text size="sm">
                  <Verbatim>{note}</Verbatim>
                </Text>
              )}
              {text !== undefined && <Diff before={all[age + 1]?.text ?? ""} after={text} />}
            </Stack>
          ))}
          {all.length > shown && (
            <Button variant="default" onClick={() => setShown(shown + AT_ONCE)}>
              Show older versions
            </Button>
          )}
        </Stack>
      )}
    </Loaded>
  );
}
