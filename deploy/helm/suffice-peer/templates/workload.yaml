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
        - name: join
          command: [sh, -c, 'test -f tls/route.json || printenv INVITATION | suffice peer join -']
          env:
            - name: INVITATION
              valueFrom:
                secretKeyRef: {name: {{ .Values.invitationSecret }}, key: invitation, optional: true}
          {{- include "container" . | nindent 10 }}
      containers:
        - name: peer
          command: [suffice, peer, serve]
          readinessProbe:
            exec: {command: [suffice, peer, health]}
            periodSeconds: 15
            timeoutSeconds: 10
          {{- include "container" . | nindent 10 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Values.dataClaim }}, readOnly: true}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  peer.toml: {{ .Values.config | quote }}
---
# The peer dials out, so nothing needs to reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  policyTypes: [Ingress]
