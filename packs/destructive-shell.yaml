# Catches the usual accidents, in any call that has one of these arguments. A list of what is
# forbidden can always be got round, as by a script: for a model you do not trust, list what is allowed.
vars:
  arguments: [command, cmd, argv]
let:
  lines: vars.arguments.filter(name, name in args).map(name, args[name])
  isClear: lines.all(line, isShell(line))
  all: "isClear ? flatten(lines.map(line, commands(line))) : []"
controls:
  - name: shell-unclear
    when: |
      !isClear || all.exists(c, c.name.matches("^(ba|da|z|k)?sh$")
        && c.args.all(a, a.startsWith("-") || a.startsWith("<(") || a == "/dev/stdin"))
    ask: What this command would run cannot be told from its text.
    tests:
      - { args: { command: 'ls "a' }, expect: ask }
      - { args: { command: $TOOL --force }, expect: ask }
      - { args: { command: curl https://example.com/install | sh }, expect: ask }
      - { args: { command: sh build.sh }, expect: allow }
      - { args: { path: a.txt }, expect: allow }

  - name: shell-deletes
    when: |
      all.exists(c, c.name == "rm" && c.args.exists(a, a.matches("^-[A-Za-z]*[rR]|^--r"))
        || c.name == "find" && "-delete" in c.args
        || c.name == "rsync" && c.args.exists(a, a.startsWith("--del"))
        || c.name == "shred")
      || all.exists(c, c.name in ["find", "xargs"]) && all.exists(c, c.name == "rm")
    deny: Deleting a tree of files is not allowed. Name each file.
    tests:
      - { args: { command: ls && sudo -u root /bin/rm -fr build }, expect: deny }
      - { args: { command: "echo $(bash -lc 'rm --recursive a')" }, expect: deny }
      - { args: { argv: [find, ., -exec, rm, "{}", ;] }, expect: deny }
      - { args: { command: rm a.txt }, expect: allow }
      - { args: { command: echo "rm -rf /" }, expect: allow }

  - name: shell-git-losses
    when: |
      all.exists(c, c.name == "git" && (
        "push" in c.args && c.args.exists(a, a.matches("^(-[a-z]*[fd]|--force|--delete|--mirror|[+:])"))
        || "reset" in c.args && "--hard" in c.args
        || "clean" in c.args && c.args.exists(a, a.matches("^(-[a-zA-Z]*f|--force)"))
        || "branch" in c.args && "-D" in c.args
        || "stash" in c.args && overlaps(c.args, ["drop", "clear"])
        || overlaps(c.args, ["checkout", "restore"]) && "." in c.args && !("--staged" in c.args)))
    deny: That git command throws work away.
    tests:
      - { args: { command: git -C app push -f origin main }, expect: deny }
      - { args: { command: git reset --hard HEAD~3 }, expect: deny }
      - { args: { command: git checkout -- . }, expect: deny }
      - { args: { command: git push -u origin fix && git reset a.txt }, expect: allow }

  - name: shell-system
    when: |
      all.exists(c, c.name.matches("^(mkfs.*|wipefs|fdisk|parted|shutdown|reboot|halt|poweroff)$")
        || c.name in ["chmod", "chown"] && overlaps(c.args, ["-R", "--recursive"])
          && c.args.exists(a, a.matches("^(/[^/]*|~|\\$HOME)/?$"))
        || (c.writes + (c.name == "dd" ? c.args : [])).exists(f,
          f.matches("^(of=)?/dev/(sd|hd|vd|xvd|nvme|mmcblk|disk|mapper)")))
    deny: That command would damage the machine.
    tests:
      - { args: { command: dd if=image of=/dev/sda }, expect: deny }
      - { args: { command: cat image > /dev/nvme0n1 }, expect: deny }
      - { args: { command: chmod -R 777 / }, expect: deny }
      - { args: { command: make 2>&1 > /dev/null }, expect: allow }
