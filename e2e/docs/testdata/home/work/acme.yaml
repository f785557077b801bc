policy_version: 2
tools:
  search: {effect: read}
