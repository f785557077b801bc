policy_version: 1
tools:
  fetch: {effect: read}
  search: {effect: read}
  send_email: {effect: write, targets: {to: email}}
