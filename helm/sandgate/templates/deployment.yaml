{{- $postgres := .Values.database.existingSecret }}
{{- if and (include "sandgate.replicated" .) (not $postgres) }}
{{- fail "More than one replica needs PostgreSQL: with SQLite each would have a journal of its own, and would not see the others' runs and approvals. Set database.existingSecret, or keep replicas at 1 and autoscaling off." }}
{{- end }}
{{- $scheme := empty .Values.tls.existingSecret | ternary "HTTP" "HTTPS" }}
{{- $unrouteSeconds := 5 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if $postgres }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "sandgate.selector" (list . "service") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "sandgate.selector" (list . "service") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "sandgate.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "sandgate.podSpec" . | nindent 6 }}
      serviceAccountName: {{ include "sandgate.name" . }}
      terminationGracePeriodSeconds: {{ add $unrouteSeconds .Values.shutdownSeconds 15 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "sandgate.selector" (list . "service") | nindent 14 }}
      containers:
        - name: sandgate
          {{- include "sandgate.containerSpec" . | nindent 10 }}
          args: [serve, --config, /etc/sandgate/sandgate.json]
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: http, containerPort: 7421}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- if .Values.token.enabled }}
            - {{ include "sandgate.tokenEnv" . | indent 14 | trim }}
            {{- end }}
            {{- if $postgres }}
            - name: SANDGATE_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote $postgres }}
                  key: {{ quote .Values.database.secretKey }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          resources: {{ toJson .Values.resources }}
          # Start-up includes a check in a real runner pod, whose image may have to be pulled.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: {{ add .Values.sandbox.startSeconds 120 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if $postgres }}
          # Nodes must stop routing new connections here before the service stops accepting them.
          lifecycle:
            preStop:
              sleep: {seconds: {{ $unrouteSeconds }}}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/sandgate, readOnly: true}
            - {name: data, mountPath: /var/lib/sandgate}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/sandgate-tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "sandgate.name" . }}}
        - name: data
          {{- if $postgres }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "sandgate.name" .) | quote }}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
