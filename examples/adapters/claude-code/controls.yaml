include:
  - reins:destructive-shell
controls:
  - name: keep-the-reins-on
    tool: [Write, Edit]
    when: args.file_path.matches("(^|/)(\\.claude/|\\.reins/|controls\\.yaml$)")
    deny: The rules are not yours to edit.
  - name: pushes
    tool: Bash
    when: args.command.matches("git +push")
    ask: This publishes commits.
