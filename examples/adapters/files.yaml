# For the MCP filesystem server.
controls:
  - name: read-only
    tool: [write_file, edit_file, move_file, create_directory]
    deny: These files are only for reading.
  - name: no-secrets
    tool: read_*
    when: text.contains(".env")
    deny: That file holds secrets.
  - name: mask-contacts
    at: result
    redact: [email]
