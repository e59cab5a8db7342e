{{- $namespace := include "sandgate.sandboxNamespace" . }}
{{- if .Values.sandbox.namespace.create }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "To run sandboxes in the release's own namespace, set sandbox.namespace.create=false." }}
{{- end }}
# Whoever may create pods in a namespace can read its Secrets, so runners get one of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "sandgate.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- range $name := .Values.imagePullSecrets }}
{{- with lookup "v1" "Secret" $.Release.Namespace $name }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "sandgate.labels" $ | nindent 4 }}
type: {{ .type }}
data: {{ toJson .data }}
{{- end }}
{{- end }}
{{- end }}
---
# Owns every runner pod, so that uninstalling removes them.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandgate.sandboxMetadata" . | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandgate.sandboxMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sandgate.selector" (list . "runner") | nindent 6 }}
  # With no egress rule, nothing leaves: not even a DNS query.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7422}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
          podSelector:
            matchLabels:
              {{- include "sandgate.selector" (list . "service") | nindent 14 }}
{{- end }}
