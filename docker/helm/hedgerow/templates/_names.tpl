{{/* Short enough for "-dashboard" to follow it in a name of 63 characters. */}}
{{- define "hedgerow.name" -}}
{{- ternary .Release.Name (print .Release.Name "-hedgerow") (contains "hedgerow" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "hedgerow.selector" -}}
app.kubernetes.io/name: hedgerow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hedgerow.labels" -}}
{{ include "hedgerow.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "hedgerow.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "hedgerow.name" .) "default" .Values.serviceAccount.create) -}}
{{- end }}

{{- define "hedgerow.bootstrap" -}}
{{- .Values.listener.host | default (printf "%s.%s.svc" (include "hedgerow.name" .) .Release.Namespace) }}:{{ .Values.listener.port -}}
{{- end }}
