{{- if .Values.token.enabled }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "sandgate.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandgate.selector" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # A test that fails leaves its pod, for the log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "sandgate.podSpec" . | nindent 2 }}
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: test
      {{- include "sandgate.containerSpec" . | nindent 6 }}
      command: [python, -c, {{ .Files.Get "files/smoke_test.py" | toJson }}]
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      env:
        - {{ include "sandgate.tokenEnv" . | indent 10 | trim }}
        - {name: SANDGATE_SERVER, value: "{{ include "sandgate.host" . }}:7420"}
      {{- if .Values.tls.existingSecret }}
        - {name: SANDGATE_TLS_CA, value: /etc/sandgate-tls/ca.crt}
        {{- if .Values.tls.requireClientCertificate }}
        - {name: SANDGATE_TLS_CERT, value: /etc/sandgate-tls/tls.crt}
        - {name: SANDGATE_TLS_KEY, value: /etc/sandgate-tls/tls.key}
        {{- end }}
      volumeMounts:
        - {name: tls, mountPath: /etc/sandgate-tls, readOnly: true}
  volumes:
    - name: tls
      secret: {secretName: {{ quote .Values.tls.existingSecret }}, defaultMode: 0440}
      {{- end }}
{{- end }}
