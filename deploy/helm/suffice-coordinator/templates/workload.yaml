apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.storage }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
      # A change of values restarts the pod, which reads its config only at the start.
      annotations: {checksum/values: {{ toJson .Values | sha256sum | quote }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The first token is dropped, since a log is no place for one.
        - name: init
          command: [sh, -c, 'test -d state/authority || suffice coordinator init --config first.toml >/dev/null']
          {{- include "container" . | nindent 10 }}
      containers:
        - name: coordinator
          command: [suffice, coordinator, serve]
          readinessProbe:
            exec: {command: [suffice, coordinator, health]}
            periodSeconds: 15
            timeoutSeconds: 10
          {{- include "container" . | nindent 10 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  coordinator.toml: |
    listen = "0.0.0.0:8400"
    peer_listen = "0.0.0.0:7701"
    advertise = [{{ .Values.advertise | quote }}]
    state = "/srv/suffice/state"
    {{- .Values.config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  type: {{ .Values.serviceType }}
  selector: {app: {{ .Release.Name | quote }}}
  ports:
    - {name: rest, port: 8400}
    - {name: peers, port: 7701}
