apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sandgate.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
# All that the service may do in the cluster, and only in the runners' namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sandgate.sandboxMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "sandgate.name" . }}-sandboxes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sandgate.sandboxMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "sandgate.name" . }}-sandboxes
subjects:
  - kind: ServiceAccount
    name: {{ include "sandgate.name" . }}
    namespace: {{ .Release.Namespace | quote }}
