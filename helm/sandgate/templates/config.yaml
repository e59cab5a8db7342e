apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
data:
  sandgate.json: |
    {{- include "sandgate.config" . | nindent 4 }}
