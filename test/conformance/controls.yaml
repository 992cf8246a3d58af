# The one file that every loop is held to. Its tools are those of the MCP filesystem server.
controls:
  - name: no-env-files
    tool: write_file
    when: args.path.endsWith(".env")
    deny: Settings are not yours to change.
  - name: short-notes
    tool: write_file
    when: args.content.size() > 60
    steer: "{{args.content.size()}} characters is too long. Write 60 or fewer."
    hint: Keep it to 60 characters.
  - name: sign-letters
    tool: write_file
    when: args.path.endsWith(".letter")
    rewrite: { content: 'args.content + " Yours, the shop"' }
  - name: mask-cards
    at: [input, call, result, reply]
    redact: [credit_card]
  - name: sealed-files
    at: result
    when: text.contains("SEALED")
    deny: That file is sealed.
  - name: stale-files
    at: result
    when: text.contains("2019")
    steer: That is out of date.
  - name: read-before-move
    tool: move_file
    when: '!called("read_text_file", {"args.path": args.source})'
    deny: Read a file before you move it.
  - name: one-folder
    tool: create_directory
    when: attempts("create_directory").size() > 0
    deny: One new folder is enough.
  - name: contracts
    tool: write_file
    when: args.path.endsWith(".contract")
    ask: A contract needs a yes.
  - name: deeds
    tool: write_file
    when: args.path.endsWith(".deed")
    ask: A deed needs a lawyer.
    by: legal:approve
  - name: invoices
    tool: write_file
    when: args.path.endsWith(".invoice")
    budget: { sum: "1", max: 2 }
    deny: Two invoices is the limit.
  - name: no-promises
    at: reply
    when: text.contains("guarantee")
    steer: Promise nothing.
  - name: no-insults
    at: [input, reply]
    when: text.contains("idiot")
    deny: That is rude.
