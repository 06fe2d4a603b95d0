# docker compose up                                trains on abalone, then serves on 127.0.0.1:50051 and :8080
# TABLE=churn.csv TARGET=churn docker compose up   the same for your table; OPTIONS="--id customer" adds options
name: nearvote

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-nearvote: &nearvote
  <<: *hardened
  build: .
  tmpfs: [/tmp]

x-server: &server
  <<: *nearvote
  command: serve /models/default
  environment: &server-environment
    # Ports are published on the host's loopback only. deploy/compose.tls.yml asks for a token instead.
    NEARVOTE_ALLOW_ANONYMOUS: "true"
    NEARVOTE_HTTP_PORT: "8080"
    NEARVOTE_ALLOWED_HOSTS: server,replica-1,replica-2
    NEARVOTE_WORKERS: ${WORKERS:-1}
    NEARVOTE_METRICS_HOST: 0.0.0.0
    NEARVOTE_METRICS_PORT: "9464"
  volumes:
    - models:/models:ro
    # numba reads its compiled kernels only from a directory that it can also write to.
    - /var/cache/nearvote
  depends_on:
    trainer: {condition: service_completed_successfully}
  restart: unless-stopped
  # Longer than the drain and the 20 s that open calls are given.
  stop_grace_period: 30s

x-replica: &replica
  <<: *server
  profiles: [replicas]
  environment:
    <<: *server-environment
    # The balancer takes up to 3 s to notice that a replica is stopping.
    NEARVOTE_DRAIN_SECONDS: "5"

services:
  trainer:
    <<: *nearvote
    entrypoint:
      - sh
      - -c
      - |
        [ "$$1" = train ] && [ -e "$$POINTER" ] || exec nearvote "$$@"
        # The example must not replace a model that is already there.
        [ -n "$$ASKED" ] || { echo "The volume holds a model. Set TABLE and TARGET to train again."; exit 0; }
        # After 1, the new version was not promoted, and the server starts on the current one.
        nearvote "$$@" || { code=$$?; [ $$code -eq 1 ] || exit $$code; }
      - trainer
    environment:
      POINTER: /models/default/nearvote.json
      ASKED: ${TABLE:-}${TARGET:-}${OPTIONS:-}
    command: train /data/table --target "${TARGET:-sex}" --out /models/default ${OPTIONS:-}
    volumes:
      - models:/models
      - /var/cache/nearvote
      - type: bind
        source: ${TABLE:-./service/nearvote/data/abalone.csv}
        target: /data/table
        read_only: true
        bind: {create_host_path: false}
    healthcheck: {disable: true}

  server:
    <<: *server
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]

  replica-1: *replica
  replica-2: *replica

  balancer:
    <<: *hardened
    profiles: [replicas]
    image: haproxy:3.0-alpine
    environment:
      LISTEN: ":50050"
      REPLICA_1: replica-1:50051
      REPLICA_2: replica-2:50051
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:50050:50050"]
    depends_on:
      replica-1: {condition: service_healthy}
      replica-2: {condition: service_healthy}
    restart: unless-stopped

  prometheus:
    <<: *hardened
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    <<: *hardened
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on the host may look, and nobody can log in or change anything.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/nearvote.json
    tmpfs: [/tmp, "/var/lib/grafana:mode=1777"]
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  models:
  metrics:
