# The configuration that compose.yaml mounts. Put your own servers in place of the sample.
mcpServers:
  expenses: {command: python, args: [-m, sandgate.demo.expenses]}

# With no `keys`, the first start writes a token to /var/lib/sandgate/token.
data_dir: /var/lib/sandgate
# Inside the container. compose.yaml publishes both ports on this machine's loopback only.
listen: {grpc: "0.0.0.0:7420", http: "0.0.0.0:7421"}
sandbox: {backend: docker}
