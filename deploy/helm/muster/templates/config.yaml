{{- if .Values.config -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  muster.yaml: {{ .Values.config | quote }}
{{- end }}
