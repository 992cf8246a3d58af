import { useEffect, useState } from "react";
import type { RunEvent } from "../../../src/journal/events";
import { at, queries } from "../api";

const REDRAW = 50;
const RETRY = 2000;

/** A run's journal as it grows. A stream that breaks goes on from the last event seen. */
export function useEvents(id: string): { events: RunEvent[]; error: Error | undefined } {
  const [events, setEvents] = useState<RunEvent[]>([]);
  const [error, setError] = useState<Error>();
  useEffect(() => {
    const all: RunEvent[] = [];
    let source: EventSource;
    let redraw: number | undefined;
    let retry: number | undefined;
    const connect = (): void => {
      source = new EventSource(at`/v1/runs/${id}/stream?stay=true&after=${all.at(-1)?.seq ?? 0}`);
      source.onmessage = ({ data }) => {
        all.push(JSON.parse(data));
        redraw ??= window.setTimeout(() => {
          redraw = undefined;
          setEvents([...all]);
          setError(undefined);
          void queries.invalidateQueries({ queryKey: [at`/v1/runs/${id}`] });
        }, REDRAW);
      };
      source.addEventListener("failure", ({ data }) =>
        setError(new Error(JSON.parse(data).message)),
      );
      source.onerror = () => {
        source.close();
        retry = window.setTimeout(connect, RETRY);
      };
    };
    connect();
    return () => {
      source.close();
      clearTimeout(redraw);
      clearTimeout(retry);
    };
  }, [id]);
  return { events, error };
}
