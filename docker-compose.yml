# A coordinator and three peers with synthetic data. docs/operator.md has the commands.
# Each peer mounts only its own table, key and ledger, and shares a network with no other peer.
# The peers open no port: they dial the coordinator.
name: suffice

x-node: &node
  image: suffice:local
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-peer: &peer
  <<: *node
  command: [suffice, peer, serve, --config, peer.toml]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    coordinator: {condition: service_healthy}

services:
  # Makes the certificates, configs and tables at the first start, and then exits.
  setup:
    <<: *node
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [python, /opt/suffice/set_up_demo.py, /srv/demo]
    network_mode: none
    healthcheck: {disable: true}
    volumes:
      - coordinator:/srv/demo/coordinator
      - bank:/srv/demo/bank
      - insurer:/srv/demo/insurer
      - telecom:/srv/demo/telecom

  bank:
    <<: *peer
    volumes: ["bank:/srv/suffice"]
    networks: [bank]

  insurer:
    <<: *peer
    volumes: ["insurer:/srv/suffice"]
    networks: [insurer]

  telecom:
    <<: *peer
    volumes: ["telecom:/srv/suffice"]
    networks: [telecom]

  coordinator:
    <<: *node
    command: [suffice, coordinator, serve]
    restart: unless-stopped
    ports: ["127.0.0.1:8400:8400"]
    volumes: ["coordinator:/srv/suffice"]
    networks: [default, bank, insurer, telecom]
    depends_on:
      setup: {condition: service_completed_successfully}

networks:
  bank: {internal: true}
  insurer: {internal: true}
  telecom: {internal: true}

volumes:
  coordinator:
  bank:
  insurer:
  telecom:
