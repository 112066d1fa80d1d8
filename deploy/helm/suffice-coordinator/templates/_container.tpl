{{- define "container" -}}
image: {{ .Values.image | quote }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
volumeMounts:
  - {name: home, mountPath: /srv/suffice}
  - {name: tmp, mountPath: /tmp}
  - {name: config, mountPath: /etc/suffice, readOnly: true}
env:
  - {name: SUFFICE_COORDINATOR_CONFIG, value: /etc/suffice/coordinator.toml}
  - name: SUFFICE_DATABASE
    valueFrom: {secretKeyRef: {name: {{ .Values.databaseSecret }}, key: url}}
{{- end }}
