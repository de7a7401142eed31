{{/* These take a dict of `root`, and `role`, which is "reader" or "archiver". */}}

{{/* The keys that follow from the chart's own values, as JSON. */}}
{{- define "hedgerow.derivedSettings" -}}
{{- $own := get .root.Values .role -}}
{{- $listener := .root.Values.listener -}}
{{- $keys := dict
  "reader.memory.max.bytes" (mul $own.memoryMiB 1048576)
  "reader.shutdown.grace.ms" (mul $own.shutdownGraceSeconds 1000) -}}
{{- if eq .role "archiver" -}}
  {{- $_ := set $keys "reader.archive.http.listener" "0.0.0.0:9464" -}}
{{- else -}}
  {{- $_ := set $keys "reader.http.listener" "0.0.0.0:9464" -}}
  {{- $_ = set $keys "reader.listeners" (printf "%s://0.0.0.0:%d" $listener.protocol (int $listener.port)) -}}
  {{- $_ = set $keys "reader.advertised.listeners" (printf "%s://%s" $listener.protocol (include "hedgerow.bootstrap" .root)) -}}
  {{- $_ = set $keys "reader.shutdown.delay.ms" (mul $own.shutdownDelaySeconds 1000) -}}
  {{- if and (or $listener.brokerHost $listener.tlsSecret) (not (hasSuffix "SSL" $listener.protocol)) -}}
    {{- fail "listener.brokerHost and listener.tlsSecret need TLS: set listener.protocol to SSL or SASL_SSL" -}}
  {{- end -}}
  {{- with $listener.brokerHost }}{{ $_ = set $keys "reader.advertised.broker.host" . }}{{ end -}}
  {{- with $listener.tlsSecret -}}
    {{- $_ = set $keys "reader.ssl.keystore.key" (dict "secret" . "key" "tls.key") -}}
    {{- $_ = set $keys "reader.ssl.keystore.certificate.chain" (dict "secret" . "key" "tls.crt") -}}
  {{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/* All of a role's keys, as JSON. */}}
{{- define "hedgerow.settings" -}}
{{- $keys := dict -}}
{{- range list .root.Values.settings (get .root.Values .role).settings -}}
  {{- range $key, $value := . }}{{ $_ := set $keys $key $value }}{{ end -}}
{{- end -}}
{{- range $key, $value := include "hedgerow.derivedSettings" . | fromJson -}}
  {{- if hasKey $keys $key }}{{ fail (printf "The chart sets %s itself, from the values under listener, reader and archiver" $key) }}{{ end -}}
  {{- $_ := set $keys $key $value -}}
{{- end -}}
{{- $names := keys $keys | join " " -}}
{{- if not (hasKey $keys "reader.bootstrap.servers") }}{{ fail "settings must have reader.bootstrap.servers" }}{{ end -}}
{{- if not (regexMatch `(reader\.index|inkless\.control\.plane)\.connection\.string` $names) -}}
  {{- fail "settings must have reader.index.connection.string or inkless.control.plane.connection.string: pods share no disk for an index in SQLite" -}}
{{- end -}}
{{- if not (regexMatch `inkless\.storage\.\w+\.(bucket|container)\.name` $names) -}}
  {{- fail "settings must name a bucket, as with inkless.storage.s3.bucket.name: pods share no disk for a directory store" -}}
{{- end -}}
{{- if and (eq .role "reader") (hasSuffix "SSL" .root.Values.listener.protocol) (not (contains "reader.ssl.keystore." $names)) -}}
  {{- fail "A listener with TLS needs listener.tlsSecret" -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/* JSON's escapes are also those of a properties file, and JSON writes large numbers without an exponent. */}}
{{- define "hedgerow.properties" -}}
{{- range $key, $value := include "hedgerow.settings" . | fromJson }}
  {{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
  {{- if kindIs "map" $value }}
    {{- $directory := print "/etc/hedgerow/secrets/" $value.secret }}
    {{- $value = ternary (print $directory "/" $value.file) (print "${dir:" $directory ":" $value.key "}") (hasKey $value "file") }}
  {{- end }}
{{ $key }}={{ toRawJson $value | trimPrefix "\"" | trimSuffix "\"" }}
{{- end }}
{{- end }}

{{/* For each Secret that the role's settings name, the entries that they name, as JSON. */}}
{{- define "hedgerow.secrets" -}}
{{- $secrets := dict -}}
{{- range include "hedgerow.settings" . | fromJson -}}
  {{- if kindIs "map" . -}}
    {{- $_ := set $secrets .secret (append (get $secrets .secret | default list) (.key | default .file) | uniq) -}}
  {{- end -}}
{{- end -}}
{{- toJson $secrets -}}
{{- end }}
