{{- if and .Values.token.enabled (not .Values.token.existingSecret) }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "sandgate.name" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
data:
  {{ quote .Values.token.secretKey }}: {{ dig "data" .Values.token.secretKey (randAlphaNum 43 | b64enc) $stored }}
{{- end }}
