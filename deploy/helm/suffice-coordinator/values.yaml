# Built from deploy/Dockerfile, and pushed to your own registry.
image: suffice:local
resources: {}
# For the certificate authority.
storage: 1Gi
# The HOST:PORT that peers dial. It must reach the Service's port 7701 with TLS untouched.
advertise: coordinator.example:7701
# A Secret whose key "url" is that of a PostgreSQL database.
databaseSecret: suffice-database
# Nothing outside the cluster reaches the coordinator until this, or an ingress, says so.
serviceType: ClusterIP
# More lines of coordinator.toml. docs/operator.md explains each setting.
config: ""
