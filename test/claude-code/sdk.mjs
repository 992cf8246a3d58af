export { query } from "@anthropic-ai/claude-agent-sdk";
