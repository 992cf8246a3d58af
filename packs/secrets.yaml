# Keeps API keys and private keys from the model, the journal and the tools.
controls:
  - name: secrets-masked
    at: [input, reply, call, result]
    redact: [api_key, private_key]
    tests:
      - {
          at: input,
          text: "My key is AKIAIOSFODNN7EXAMPLE",
          expect: { text: "My key is [api_key]" },
        }
      - { result: { commit: 9fceb02d0ae598e95dc970b74767f19372d61af8 }, expect: allow }

  - name: secrets-not-sent
    description: Otherwise a file that was read and written back would have the mask for its key.
    when: text.contains("[api_key]") || text.contains("[private_key]")
    steer: The call holds a secret or its mask. Leave that part as it is, or refer to the secret by name.
    tests:
      - { args: { content: "KEY=[api_key]" }, expect: steer }
      - { args: { content: "KEY=$API_KEY" }, expect: allow }
