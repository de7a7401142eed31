{{- $port := int .Values.listener.port -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "hedgerow.selector" . | nindent 4 }}
    app.kubernetes.io/component: reader
  ports:
    - { name: tcp-bootstrap, port: {{ $port }} }
    {{- if not .Values.listener.brokerHost }}
    {{- $ports := untilStep (add1 $port | int) (add $port 33 | int) 1 | toStrings }}
    {{- $settings := include "hedgerow.settings" (dict "root" . "role" "reader") | fromJson }}
    {{- range regexFindAll `:\s*\d+` (get $settings "reader.broker.ports" | toString) -1 }}
    {{- $ports = append $ports (regexFind `\d+` .) }}
    {{- end }}
    {{- range uniq $ports }}
    - { name: tcp-{{ . }}, port: {{ . }} }
    {{- end }}
    {{- end }}
