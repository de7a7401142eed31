{{/* A role's ConfigMap and Deployment. Takes a dict of `root` and `role`. */}}
{{- define "hedgerow.workload" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
{{- $isReader := eq .role "reader" -}}
{{- $name := printf "%s-%s" (include "hedgerow.name" .root) .role -}}
{{- $properties := include "hedgerow.properties" . | trim -}}
{{- $component := print "app.kubernetes.io/component: " .role -}}
{{- $selector := print (include "hedgerow.selector" .root) "\n" $component -}}
{{- $labels := print (include "hedgerow.labels" .root) "\n" $component -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  {{- /* Without a byte-order mark, the file is read as Latin-1. */}}
  {{- if regexMatch "[^[:ascii:]]" $properties }}
  hedgerow.properties: {{ print "\ufeff" $properties "\n" | quote }}
  {{- else }}
  hedgerow.properties: | {{- $properties | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if $isReader }}
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  {{- else }}
  replicas: 1
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $labels) $own.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/settings" (sha256sum $properties)) $own.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "hedgerow.serviceAccount" .root }}
      automountServiceAccountToken: false
      {{- /* A Service named kafka-reader would add KAFKA_READER_* variables, which are read as settings. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add ($own.shutdownDelaySeconds | default 0) $own.shutdownGraceSeconds 10 }}
      securityContext: {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- range $field, $value := merge (pick $own "nodeSelector" "tolerations" "affinity") (pick $values "imagePullSecrets") }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if $isReader }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .role }}
          image: {{ required "image must name your build of docker/Dockerfile" $values.image | quote }}
          imagePullPolicy: {{ $values.imagePullPolicy }}
          args: [{{ ternary "serve" "archive" $isReader }}, /etc/hedgerow/hedgerow.properties]
          {{- with $own.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: http, containerPort: 9464 }
            {{- if $isReader }}
            - { name: kafka, containerPort: {{ $values.listener.port }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          {{- $memory := printf "%dMi" (add $own.memoryMiB 256) }}
          {{- /* No CPU limit: throttling would add the very delays that hedging removes. */}}
          resources:
            requests: { cpu: {{ $own.cpu | quote }}, memory: {{ $memory }} }
            limits: { memory: {{ $memory }} }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/hedgerow, readOnly: true }
      volumes:
        - name: settings
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: { name: {{ $name }} }
              {{- range $secret, $entries := include "hedgerow.secrets" . | fromJson }}
              - secret:
                  name: {{ $secret | quote }}
                  items:
                    {{- range $entries }}
                    - { key: {{ quote . }}, path: {{ printf "secrets/%s/%s" $secret . | quote }} }
                    {{- end }}
              {{- end }}
{{- end }}
