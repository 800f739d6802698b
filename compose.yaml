# Two API nodes and two job workers on one PostgreSQL. docs/scaling.md explains it.
name: coterie

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    postgres: { condition: service_healthy }
  environment: &variables
    COTERIE_DATABASE_URL: postgresql://coterie@postgres/coterie
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: coterie
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [default, builds]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=coterie]
      interval: 2s
      start_period: 60s

  api:
    <<: *node
    command: [serve, --role, api, --workers, "2"]
    environment:
      <<: *variables
      COTERIE_ADMIN_KEY: ${COTERIE_ADMIN_KEY:?Set COTERIE_ADMIN_KEY}
    ports: ["127.0.0.1:8000-8001:8000"]
    deploy: { replicas: 2 }

  jobs:
    <<: *node
    command: [serve, --role, jobs]
    environment:
      <<: *variables
      COTERIE_DASK_SCHEDULER: ${COTERIE_DASK_SCHEDULER:-}
    networks: [default, builds]
    healthcheck: { disable: true }
    deploy: { replicas: 2 }

  scheduler:
    <<: *node
    profiles: [dask]
    entrypoint: [dask, scheduler, --no-dashboard]
    environment: {}
    networks: [builds]
    healthcheck: { disable: true }

  builder:
    <<: *node
    profiles: [dask]
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    environment:
      <<: *variables
      COTERIE_DATA: /data
    networks: [builds]
    healthcheck: { disable: true }
    deploy: { replicas: 2 }

networks:
  # Dask runs whatever it is sent, so nothing outside may reach it.
  builds: { internal: true }

volumes:
  postgres:
