# One organisation's peer. It publishes no port. docs/deploy.md has the commands.
name: suffice-peer

services:
  peer:
    image: ${SUFFICE_IMAGE:-suffice:local}
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    command: [suffice, peer, serve]
    stop_grace_period: 30s
    volumes:
      - peer:/srv/suffice # the key, the ledger and the snapshots: back it up
      - ./peer.toml:/srv/suffice/peer.toml:ro
      - ./data:/data:ro

volumes:
  peer:
