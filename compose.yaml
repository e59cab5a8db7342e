# Sandgate on one machine with Docker. docs/deployment.md has the steps.
name: sandgate

services:
  sandgate:
    pull_policy: build
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    tmpfs: [/tmp]
    # The service starts sandboxes through the engine's socket, which is as good as root on this
    # machine. Sandboxes never see it, but MCP servers that the service starts as commands do.
    group_add:
      - ${DOCKER_GID:?set it to the socket's group, as printed by stat -c %g /var/run/docker.sock}
    build:
      context: .
      dockerfile: service_image/Dockerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 40s
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:7421:7421"]
    # So that `docker compose exec sandgate sandgate ...` finds the token, too.
    environment: {SANDGATE_CONFIG: /etc/sandgate/sandgate.yaml}
    # For the ${NAME}s in the configuration.
    env_file:
      - {path: .env, required: false}
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ./service_image/sandgate.yaml:/etc/sandgate/sandgate.yaml:ro
      - data:/var/lib/sandgate
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:7421/readyz")
      interval: 5s
      start_period: 60s

volumes:
  data:
