apiVersion: v2
name: sandgate
description: Runs an agent's Python scripts in sandbox pods, and gates their tool calls.
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release in which the `sleep` lifecycle hook is on by default.
kubeVersion: ">=1.30.0-0"
keywords: [agents, mcp, sandbox]
