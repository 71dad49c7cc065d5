# PostgreSQL and two collectors, on this machine's loopback. See docs/deploy.md.
name: whowrote

x-collector: &collector
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    WHOWROTE_LEDGER: postgresql://whowrote@postgres/whowrote
    PGPASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    WHOWROTE_TOKEN: ${WHOWROTE_TOKEN:?make one with openssl rand -hex 32}
    WHOWROTE_READ_TOKEN: ${WHOWROTE_READ_TOKEN:?make one with openssl rand -hex 32}
    WHOWROTE_ADMIN_TOKEN: ${WHOWROTE_ADMIN_TOKEN:-}
    WHOWROTE_WEBHOOK_URL: ${WHOWROTE_WEBHOOK_URL:-}
    WHOWROTE_WEBHOOK_SECRET: ${WHOWROTE_WEBHOOK_SECRET:-}
    WHOWROTE_PAGES_URL: ${WHOWROTE_PAGES_URL:-http://127.0.0.1:4318}
  depends_on:
    postgres:
      condition: service_healthy
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s # a collector drains for up to 20

services:
  collector-1:
    <<: *collector
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  collector-2:
    <<: *collector
    ports: ["127.0.0.1:4327:4317", "127.0.0.1:4328:4318"]

  postgres:
    image: postgres:15
    command: [-c, shared_buffers=1GB, -c, max_wal_size=8GB]
    environment:
      POSTGRES_USER: whowrote
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    volumes: ["ledger:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, whowrote]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  ledger:
