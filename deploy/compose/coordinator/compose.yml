# A coordinator with PostgreSQL. docs/deploy.md has the commands.
name: suffice-coordinator

services:
  coordinator:
    image: ${SUFFICE_IMAGE:-suffice:local}
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    command: [suffice, coordinator, serve]
    environment:
      SUFFICE_DATABASE: postgresql://suffice@database/postgres
      PGPASSWORD: &password ${DATABASE_PASSWORD:?put DATABASE_PASSWORD in .env}
    ports: ["8400:8400", "7701:7701"]
    volumes: ["coordinator:/srv/suffice"] # the config and the authority: back it up
    networks: [default, database]
    depends_on:
      database: {condition: service_healthy}

  database:
    image: postgres:15
    restart: unless-stopped
    environment: {POSTGRES_USER: suffice, POSTGRES_PASSWORD: *password}
    healthcheck:
      # Over TCP, which the image's first start leaves off until it has set the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 60s
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]

networks:
  database: {internal: true}

volumes:
  coordinator:
  database:
