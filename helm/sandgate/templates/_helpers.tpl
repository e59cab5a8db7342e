{{- define "sandgate.name" -}}
{{- contains "sandgate" .Release.Name | ternary .Release.Name (print .Release.Name "-sandgate") | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "sandgate.labels" -}}
app.kubernetes.io/name: sandgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Selects one component's pods. Takes (list $ COMPONENT). */}}
{{- define "sandgate.selector" -}}
app.kubernetes.io/name: sandgate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "sandgate.metadata" -}}
name: {{ include "sandgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sandgate.labels" . | nindent 2 }}
{{- end -}}

{{- define "sandgate.sandboxNamespace" -}}
{{- $name := printf "%s-%s-sandboxes" .Release.Namespace .Release.Name -}}
{{- if gt (len $name) 63 -}}
{{- $name = printf "%s-%s" (trunc 54 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- .Values.sandbox.namespace.name | default $name -}}
{{- end -}}

{{- define "sandgate.sandboxMetadata" -}}
name: {{ include "sandgate.name" . }}-sandboxes
namespace: {{ include "sandgate.sandboxNamespace" . | quote }}
labels:
  {{- include "sandgate.labels" . | nindent 2 }}
{{- end -}}

{{- define "sandgate.tag" -}}
{{- .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{- define "sandgate.image" -}}
{{- required "Set image.repository to an image built from service_image/Dockerfile." .Values.image.repository }}:{{ include "sandgate.tag" . -}}
{{- end -}}

{{- define "sandgate.runnerImage" -}}
{{- .Values.sandbox.image.repository | default (print .Values.image.repository "-runner") }}:{{ .Values.sandbox.image.tag | default (include "sandgate.tag" .) -}}
{{- end -}}

{{- define "sandgate.tokenSecret" -}}
{{- .Values.token.existingSecret | default (include "sandgate.name" .) -}}
{{- end -}}

{{- define "sandgate.tokenEnv" -}}
name: SANDGATE_TOKEN
valueFrom:
  secretKeyRef:
    name: {{ include "sandgate.tokenSecret" . | quote }}
    key: {{ .Values.token.secretKey | quote }}
{{- end -}}

{{- define "sandgate.host" -}}
{{ include "sandgate.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* Not empty if there can be more than one replica. */}}
{{- define "sandgate.replicated" -}}
{{- if or .Values.autoscaling.enabled (gt (int .Values.replicas) 1) }}true{{ end -}}
{{- end -}}

{{/* What the service's pod and the test's have in common. Both meet the `restricted` standard. */}}
{{- define "sandgate.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "sandgate.containerSpec" -}}
image: {{ include "sandgate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "sandgate.job" -}}
{{ .Release.Namespace }}/{{ include "sandgate.name" . }}
{{- end -}}
