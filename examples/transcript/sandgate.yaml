mcpServers:
  meetings: {command: python, args: [meetings.py]}
  crm: {command: python, args: [crm.py]}
policy:
  - {tool: crm.attach_note, action: allow}
