x-askless: &askless
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  env_file:
    - path: .env
      required: false
  environment:
    ASKLESS_DATABASE_URL: postgresql://askless@database/askless
    ASKLESS_PUBLIC_URL: ${ASKLESS_PUBLIC_URL:-http://localhost:8000}
    # A proxy on the host connects from the network's gateway, and not from 127.0.0.1.
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-${DOCKER_SUBNET:-172.29.83.0/24}}
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, for example in .env}
  depends_on:
    database:
      condition: service_healthy

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: askless
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, askless]
      interval: 2s
      retries: 30

  service:
    <<: *askless
    command: [askless, serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *askless
    command: [askless, worker]
    healthcheck:
      disable: true

networks:
  default:
    ipam:
      config:
        - subnet: ${DOCKER_SUBNET:-172.29.83.0/24}

volumes:
  database:
