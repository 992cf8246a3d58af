import { Button, Group, Modal, Stack } from "@mantine/core";
import type { ReactNode } from "react";
import { useEffect, useState } from "react";
import { Failure } from "./page";

interface DialogProps {
  title: string;
  /** The label of the button that does it. */
  verb: string;
  color?: string;
  change: { isPending: boolean; error: Error | null };
  onSubmit(): void;
  onClose(): void;
  children: ReactNode;
}

/** A form in a dialog, which stays open to show what the server has against it. */
export function Dialog({
  title,
  verb,
  color,
  change,
  onSubmit,
  onClose,
  children,
}: DialogProps): ReactNode {
  // It is mounted open, so the library does not know where the keyboard came from.
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  useEffect(() => () => opener?.focus(), [opener]);
  return (
    <Modal opened title={title} onClose={onClose} size="lg">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit();
        }}
      >
        <Stack>
          {children}
          <Failure error={change.error} />
          <Group justify="flex-end">
            <Button variant="default" onClick={onClose}>
              Not now
            </Button>
            <Button type="submit" color={color} loading={change.isPending}>
              {verb}
            </Button>
          </Group>
        </Stack>
      </form>
    </Modal>
  );
}
