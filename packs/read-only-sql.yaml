# A query can write through a function of the database's own. Give the tool a read-only role as well.
vars:
  arguments: [sql, query, statement]
  dialect: postgres
let:
  queries: vars.arguments.filter(name, name in args).map(name, args[name])
controls:
  - name: sql-read-only
    tool:
      [
        "*{sql,Sql,SQL,query,Query,database,Database,Db,DB}*",
        db,
        "db[_.-]*",
        "db[A-Z]*",
        "*[_.-]db",
        "*[_.-]db[_.-]*",
      ]
    let:
      writers: |
        "^(nextval|setval|set_config|load_extension|writefile|(lo|xp|sp)_.*|dblink.*|query_to_xml.*|pg_(advisory|cancel|create|drop|logical|notify|promote|reload|terminate).*)$"
    when: |
      size(queries) == 0 && text.matches("(?im)^\\W*(select|with|insert|update|delete|merge|drop|alter|create|truncate|grant|revoke|call|exec\\w*)\\s")
      || queries.exists(query, !isSql(query, vars.dialect)
        || cel.bind(found, sql(query, vars.dialect),
          !subset(found.operations, ["SELECT", "SHOW", "DESCRIBE"])
          || found.functions.exists(name, name.matches(writers))))
    steer: Only SQL that parses and changes nothing may be run, such as a plain SELECT.
    tests:
      - { args: { sql: "SELECT count(*) FROM orders WHERE note = 'DROP TABLE a'" }, expect: allow }
      - { args: { query: EXPLAIN SELECT 1 }, expect: allow }
      - { args: { sql: SELECT 1; DROP TABLE orders }, expect: steer }
      - {
          args: { sql: WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone },
          expect: steer,
        }
      - { args: { sql: SELECT * INTO copy_of_orders FROM orders }, expect: steer }
      - { args: { sql: SELECT * FROM orders FOR UPDATE }, expect: steer }
      - { args: { sql: EXPLAIN ANALYZE DELETE FROM orders }, expect: steer }
      - { args: { sql: "SELECT pg_catalog.setval('ids', 1)" }, expect: steer }
      - { args: { sql: CALL tidy() }, expect: steer }
      - { args: { text: DROP TABLE orders }, expect: steer }
      - { args: { sql: "SELECT 1 --\r; DROP TABLE orders" }, expect: steer }
      - { tool: execDB, args: { sql: DROP TABLE orders }, expect: steer }
      - { tool: send_feedback, args: { text: Drop the price }, expect: allow }
      - { tool: list_databases, args: {}, expect: allow }
