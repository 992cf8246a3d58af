import { frameworks } from "../frameworks.mjs";

export default frameworks();
