apiVersion: v1
kind: Service
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "sandgate.selector" (list . "service") | nindent 4 }}
  ports:
    {{- $plain := empty .Values.tls.existingSecret }}
    - {name: grpc, port: 7420, targetPort: grpc, appProtocol: {{ ternary "kubernetes.io/h2c" "https" $plain }}}
    - {name: http, port: 7421, targetPort: http, appProtocol: {{ ternary "http" "https" $plain }}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sandgate.selector" (list . "service") | nindent 6 }}
  # Egress stays open: MCP servers, PostgreSQL and the Kubernetes API may be anywhere.
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}, {port: http}]
      from:
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- else }}
        {{- if ne .Values.service.type "ClusterIP" }}
        {{- fail "A NodePort or LoadBalancer service has clients outside the cluster: name them in networkPolicy.from, as an ipBlock." }}
        {{- end }}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: sandgate/owner, operator: DoesNotExist}
        {{- end }}
    # Replicas forward a session's requests to the one that holds it, and `helm test` calls too.
    - ports: [{port: grpc}]
      from:
        {{- range list "service" "test" }}
        - podSelector:
            matchLabels:
              {{- include "sandgate.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
