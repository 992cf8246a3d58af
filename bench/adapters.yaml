# What the adapters and the hook are measured under.
controls:
  - name: known-items
    tool: add_item
    when: args.item < 0
    steer: Items are numbered from 1.
  - name: once-each
    tool: add_item
    when: 'called("add_item", {"args.item": args.item})'
    deny: That item is in the order already.
  - name: no-promises
    at: reply
    when: text.contains("guarantee")
    steer: Promise nothing.
