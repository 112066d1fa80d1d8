# Built from deploy/Dockerfile, and pushed to your own registry.
image: suffice:local
resources: {}
# For the key, the ledger and a snapshot of the offered columns.
storage: 10Gi
# A Secret whose key "invitation" is used at the first start. It may be deleted afterwards.
invitationSecret: suffice-invitation
# An existing PersistentVolumeClaim with the tables, mounted read-only at /data.
dataClaim: suffice-data
# deploy/peer.toml explains each setting.
config: |
  [datasets.data]
  path = "/data/table.csv"
