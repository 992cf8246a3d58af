export type { TemporalOptions } from "../fleet/options.js";
export type { LogEntry } from "../plane/log.js";
export { type ServeOptions, type Server, serve } from "./serve.js";
