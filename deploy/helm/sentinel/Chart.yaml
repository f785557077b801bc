apiVersion: v2
name: sentinel
description: A rate limiter for APIs, and a gateway that guards AI agents' tools
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
home: https://github.com/sentinel/sentinel
