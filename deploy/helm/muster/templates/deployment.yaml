{{- $files := or .Values.filesSecret .Values.agonesNamespaces -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.coordinators }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "muster.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muster.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: false
      # A Service's variables would start with MUSTER_, like those that stand for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: {{ .Values.image | quote }}
          args:
            - coordinator
            - --id=$(POD_NAME)
            - --listen=:7450
            - --log-format=json
            - {{ printf "--nats=%s" (required "nats.urls must name a NATS server" (join "," .Values.nats.urls)) | quote }}
            - --nats-creds=/run/muster/coordinator.creds
            - --replicas={{ .Values.nats.replicas }}
            - --store-limit={{ .Values.nats.storeLimit }}
            {{- if .Values.nats.caSecret }}
            - --nats-ca=/run/muster/ca.crt
            {{- end }}
            {{- if .Values.nats.certSecret }}
            - --nats-cert=/run/muster/tls.crt
            - --nats-key=/run/muster/tls.key
            {{- end }}
            {{- if .Values.config }}
            - --config=/run/muster/muster.yaml
            {{- end }}
            {{- if $files }}
            - --secrets-dir=/run/muster-files
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: MUSTER_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ required "tokenSecret must name a Secret" .Values.tokenSecret | quote }}, key: token}
          ports:
            - {name: admin, containerPort: 7450}
          # It stays healthy through an outage of NATS, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          lifecycle:
            # Lets the Service drop the pod before its port closes.
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /run/muster, readOnly: true}
            {{- if $files }}
            - {name: files, mountPath: /run/muster-files, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ required "nats.credsSecret must name a Secret" .Values.nats.credsSecret | quote }}
                  items: [{key: coordinator.creds, path: coordinator.creds}]
              {{- with .Values.nats.caSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- end }}
              {{- with .Values.nats.certSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
              {{- if .Values.config }}
              - configMap: {name: {{ .Release.Name | quote }}}
              {{- end }}
        {{- if $files }}
        - name: files
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- with .Values.filesSecret }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- if .Values.agonesNamespaces }}
              - serviceAccountToken: {path: kubernetes/token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: kubernetes/ca.crt}]
              {{- end }}
        {{- end }}
