// An MCP client, with the gateway between it and the filesystem server.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const pathTo = (specifier) => fileURLToPath(import.meta.resolve(specifier));
const folder = mkdtempSync(join(tmpdir(), "reins-example-"));
writeFileSync(join(folder, "contacts.txt"), "Front desk: desk@example.com");

const server = ["node", pathTo("@modelcontextprotocol/server-filesystem/dist/index.js"), folder];
const args = [
  pathTo("../../dist/cli/bin.js"),
  "mcp",
  "--controls",
  pathTo("./files.yaml"),
  "--",
  ...server,
];
const client = new Client({ name: "example", version: "1" });
// The client passes on only a few variables unless it is given more, and REINS_DB is not among them.
const { env } = process;
await client.connect(new StdioClientTransport({ command: "node", args, env, stderr: "ignore" }));

console.log((await client.listTools()).tools.map(({ name }) => name).join(" "));
for (const file of ["contacts.txt", ".env"]) {
  const { content } = await client.callTool({
    name: "read_text_file",
    arguments: { path: join(folder, file) },
  });
  console.log(`${file}: ${content[0].text}`);
}
await client.close();
rmSync(folder, { recursive: true });
