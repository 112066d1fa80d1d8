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
  - {name: config, mountPath: /srv/suffice/peer.toml, subPath: peer.toml, readOnly: true}
  - {name: data, mountPath: /data, readOnly: true}
{{- end }}
