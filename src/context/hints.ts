import { invalid, messageOf } from "../base/errors.js";
import type { ControlSet } from "../controls/control-set.js";
import { Situation } from "../controls/situation.js";
import type { RegisteredTool } from "../gate/registry.js";
import { RunState } from "../journal/state.js";

/** The sentences that enforced controls add to a tool's description. */
export function hintsFor(
  { name: tool, mcp }: Pick<RegisteredTool, "name" | "mcp">,
  controls: ControlSet,
): string[] {
  // A hint may read only `vars`, so any situation will do.
  const situation = new Situation({ at: "call", tool, args: {} }, new RunState("").facts(0));
  return controls.rules.flatMap(({ hint, mode, covers, source }) => {
    if (!hint || mode !== "enforce" || !covers(tool, mcp)) return [];
    try {
      return hint.render(situation);
    } catch (error) {
      throw invalid([source.problem(["hint"], `The hint cannot be written: ${messageOf(error)}.`)]);
    }
  });
}
