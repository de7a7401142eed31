# A trial stack for one machine: docker compose -f docker/compose.yaml up --build
# It has no logins or TLS for clients, so it publishes its ports on loopback only.
name: hedgerow

x-passwords: &passwords
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-trial-password}
  S3_ACCESS_KEY: &s3-access-key ${S3_ACCESS_KEY:-hedgerow}
  S3_SECRET_KEY: &s3-secret-key ${S3_SECRET_KEY:-trial-password}

x-poll: &poll
  interval: 5s
  timeout: 10s
  retries: 24

x-hedgerow: &hedgerow
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment: *passwords
  volumes:
    - ./hedgerow.properties:/etc/hedgerow.properties:ro
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure
  stop_grace_period: 30s
  depends_on:
    kafka: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  reader:
    <<: *hedgerow
    command: [serve, /etc/hedgerow.properties]
    ports:
      - 127.0.0.1:9192:9192 # Bootstrap
      - 127.0.0.1:9194:9194 # Broker 1
      - 127.0.0.1:9464:9464
    healthcheck:
      <<: *poll
      test:
        [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  archiver:
    <<: *hedgerow
    command: [archive, /etc/hedgerow.properties]
    healthcheck:
      <<: *poll
      test:
        [CMD, node, -e, "fetch('http://127.0.0.1:9465/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *poll
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]

  seaweedfs:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for a login, so the other parts stay on loopback.
    command:
      - server
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.peers=none
      - -master.volumePreallocate=false
      - -volume.max=100
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: *s3-access-key
      AWS_SECRET_ACCESS_KEY: *s3-secret-key
    volumes:
      - seaweedfs:/data
    healthcheck:
      <<: *poll
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    image: *seaweedfs
    network_mode: service:seaweedfs
    entrypoint:
      - sh
      - -c
      - >-
        exists() { echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw hedgerow; };
        exists || { echo s3.bucket.create -name hedgerow | weed shell -master=127.0.0.1:9333; exists; }
    depends_on:
      seaweedfs: { condition: service_healthy }

  postgres:
    image: postgres:17
    environment:
      <<: *passwords
      POSTGRES_USER: hedgerow
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *poll
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hedgerow]

  redis:
    image: redis:8
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
    healthcheck:
      <<: *poll
      test: [CMD, redis-cli, ping]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hedgerow.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  kafka:
  seaweedfs:
  postgres:
