{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sandgate
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # Dashboards and alerts tell one installation from another by this label.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "sandgate.job" . }}}
      {{- if .Values.tls.existingSecret }}
      {{- $ca := dict "secret" (dict "name" .Values.tls.existingSecret "key" "ca.crt") }}
      scheme: https
      tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default (dict "ca" $ca "serverName" (include "sandgate.host" .)) | toJson }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $alerts := .Files.Get "files/alerts.yaml" | replace "job=\"sandgate\"" (printf "job=%q" (include "sandgate.job" .)) | fromYaml }}
{{- with $url := .Values.prometheusRule.runbookUrl }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $url (lower .alert)) }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sandgate.name" . }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "sandgate.labels" . | fromYaml) .Values.dashboards.labels | toYaml | nindent 4 }}
  annotations: {{ toJson .Values.dashboards.annotations }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
