"""The `docker` backend: a container for each sandbox, reached over its attached stdio."""
