{{- $topics := "reader.archive.topics" -}}
{{- if hasKey .Values.archiver.settings $topics -}}
{{- fail (printf "Move %s from archiver.settings to settings: the readers must know which topics to expect an archive of" $topics) -}}
{{- end -}}
{{- if and .Values.archiver.enabled (get .Values.settings $topics) -}}
{{ include "hedgerow.workload" (dict "root" . "role" "archiver") }}
{{- end }}
