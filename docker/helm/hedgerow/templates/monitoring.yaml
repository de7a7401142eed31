{{- $labels := merge (include "hedgerow.labels" . | fromYaml) .Values.monitoring.labels | toYaml -}}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hedgerow.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      # The alerts look for jobs whose names start with "hedgerow".
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: hedgerow-$1
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hedgerow.name" . }}-dashboard
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  hedgerow.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
