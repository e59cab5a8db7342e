#!/bin/sh
# Runs a script with grpcurl. The service describes itself, so no proto file is needed.
# grpcurl expands the token itself, which keeps it out of the list of processes.
exec grpcurl -plaintext -expand-headers -H 'authorization: Bearer ${SANDGATE_TOKEN}' \
  -d '{"code": "print(len((await list_tasks(aisle=\"A12\", overdue=True)).data), \"overdue\")"}' \
  "${SANDGATE_SERVER:-127.0.0.1:7420}" sandgate.v1.SandgateService/Execute
