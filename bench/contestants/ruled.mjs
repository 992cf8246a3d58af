import { CONTROLS, frameworks } from "../frameworks.mjs";

export default frameworks({ store: ":memory:", controls: CONTROLS });
