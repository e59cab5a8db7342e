mcpServers:
  warehouse:
    command: python
    args: [-m, sandgate.demo.warehouse]
    direct: [worker_tasks]  # A simple question needs no script.
policy:
  - {tool: warehouse.cancel_task, action: deny}
