apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector: {{- include "muster.labels" . | nindent 4 }}
  ports:
    - {name: admin, port: 7450, targetPort: admin}
