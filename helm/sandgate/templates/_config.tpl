{{/* sandgate.yaml: the `config` value, with all that the chart decides. */}}
{{- define "sandgate.config" -}}
{{- $config := mergeOverwrite (include "sandgate.chartConfig" . | fromYaml) (deepCopy .Values.config) -}}
{{- if .Values.token.enabled -}}
{{- $key := dict "name" "helm" "token" "${SANDGATE_TOKEN}" "tenant" .Values.token.tenant "roles" .Values.token.roles -}}
{{- $_ := set $config "keys" (prepend (get $config "keys" | default list) $key) -}}
{{- else if not (or (get $config "keys") (get $config "oidc")) -}}
{{- fail "With token.enabled=false nobody could call the service: set config.keys or config.oidc." -}}
{{- end -}}
{{/* JSON, in which no number turns into 1e+06 and no text into a boolean. */}}
{{- toPrettyJson $config -}}
{{- end -}}

{{- define "sandgate.chartConfig" -}}
listen:
  grpc: 0.0.0.0:7420
  http: 0.0.0.0:7421
  advertise: ${POD_IP}:7420
data_dir: /var/lib/sandgate
shutdown_seconds: {{ int .Values.shutdownSeconds }}
{{- if .Values.database.existingSecret }}
database_url: ${SANDGATE_DATABASE_URL}
{{- end }}
{{- if .Values.tls.existingSecret }}
tls:
  cert: /etc/sandgate-tls/tls.crt
  key: /etc/sandgate-tls/tls.key
  {{- if .Values.tls.requireClientCertificate }}
  client_ca: /etc/sandgate-tls/ca.crt
  {{- end }}
{{- else if .Values.tls.requireClientCertificate }}
{{- fail "tls.requireClientCertificate needs tls.existingSecret." }}
{{- end }}
sandbox:
  backend: kubernetes
  image: {{ include "sandgate.runnerImage" . | quote }}
  kubernetes:
    namespace: {{ include "sandgate.sandboxNamespace" . | quote }}
    owner: {{ include "sandgate.name" . }}-sandboxes
    image_pull_secrets: {{ toJson .Values.imagePullSecrets }}
    labels: {{ merge (include "sandgate.selector" (list . "runner") | fromYaml) .Values.sandbox.podLabels | toJson }}
    {{- with .Values.sandbox }}
    annotations: {{ toJson .podAnnotations }}
    image_pull_policy: {{ .image.pullPolicy }}
    runtime_class_name: {{ .runtimeClassName | default nil | toJson }}
    priority_class_name: {{ .priorityClassName | default nil | toJson }}
    node_selector: {{ toJson .nodeSelector }}
    tolerations: {{ toJson .tolerations }}
    affinity: {{ toJson .affinity }}
    cpu_request: {{ quote .cpuRequest }}
    cpu_limit: {{ toString .cpuLimit | default nil | toJson }}
    memory_request_mb: {{ int .memoryRequestMb }}
    start_seconds: {{ int .startSeconds }}
    deadline_seconds: {{ int .deadlineSeconds }}
    {{- end }}
{{- end -}}
