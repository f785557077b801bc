# For the built-in tools of Claude Code 2.1.361, Codex 0.183.0 and Gemini CLI 0.72.0,
# which `sentinel hook` maps to these names. Known kinds: path, url.
tools:
  read_files: {effect: read, reads: [paths], searches: [directories], secrets: results}
  write_files: {effect: write, targets: {paths: path}, links: ignore}

  # A confined command can send nothing, and changes only the workspace's unprotected files.
  shell: {effect: read, secrets: results}
  # A command that is proven to only read the workspace, on a machine without a sandbox.
  shell_read: {effect: read, secrets: results}
  # A listed read-only gh subcommand, or git fetch, on the conversation's remotes.
  shell_remote_read: {effect: read}
  shell_network: {effect: write, targets: {hosts: url}, whole_hosts: true, links: ignore}
  shell_unconfined:
    effect: commit
    rules: [{id: unconfined-command, ask_always: true}]

  web_fetch:
    effect: write
    targets: {urls: url}
    fetch_only: true
    links: ignore
    # Documentation hosts on which third parties can neither read requests nor run scripts.
    known:
      url:
        - developer.mozilla.org
        - doc.rust-lang.org
        - docs.oracle.com
        - docs.python.org
        - git-scm.com
        - go.dev
        - kubernetes.io
        - nodejs.org
        - react.dev
        - www.postgresql.org
        - www.typescriptlang.org
  # `sentinel hook` omits from urls each result whose host occurs in the query.
  web_search:
    effect: read
    vouches: [{kind: url, path: "$.urls[*]", fetch_only: true}]

  # Plans, task lists, questions to the user, subagents and other tools that stay inside the client.
  client_tool: {effect: read, secrets: results}
