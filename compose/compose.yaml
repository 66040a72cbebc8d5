# Both tiers of metrelay, each with three RabbitMQ nodes behind HAProxy, and 100 simulated stations.
# Run ./generate-secrets once, then: docker compose up --build
name: metrelay

x-node: &node
  image: rabbitmq:4.2.5-management
  restart: unless-stopped
  ulimits:
    nofile: 65536
  healthcheck:
    # A node opens this port last, once it has joined its cluster.
    test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
    interval: 10s
    start_period: 2m

x-province-node: &province-node
  <<: *node
  environment:
    RABBITMQ_DEFAULT_USER: admin
    RABBITMQ_DEFAULT_PASS: ${PROVINCE_PASSWORD:?run ./generate-secrets first}
    RABBITMQ_ERLANG_COOKIE: ${PROVINCE_COOKIE:?run ./generate-secrets first}
  configs:
    - &shared {source: rabbitmq, target: /etc/rabbitmq/conf.d/20-metrelay.conf}
    - &advanced {source: advanced, target: /etc/rabbitmq/advanced.config}
    - {source: province-peers, target: /etc/rabbitmq/conf.d/30-peers.conf}

x-national-node: &national-node
  <<: *node
  environment:
    RABBITMQ_DEFAULT_USER: admin
    RABBITMQ_DEFAULT_PASS: ${NATIONAL_PASSWORD:?run ./generate-secrets first}
    RABBITMQ_ERLANG_COOKIE: ${NATIONAL_COOKIE:?run ./generate-secrets first}
  configs:
    - *shared
    - *advanced
    - {source: national-peers, target: /etc/rabbitmq/conf.d/30-peers.conf}

x-haproxy: &haproxy
  image: haproxy:2.8.15-alpine
  restart: unless-stopped
  command: [haproxy, -f, /etc/metrelay/haproxy.cfg, -f, /etc/metrelay/haproxy-site.cfg]
  ulimits:
    nofile: 65536
  configs:
    - {source: haproxy, target: /etc/metrelay/haproxy.cfg}
    - {source: haproxy-site, target: /etc/metrelay/haproxy-site.cfg}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8404/ready"]
    interval: 5s
    start_period: 2m

x-metrelay: &metrelay
  build: {context: .., dockerfile: compose/Dockerfile}
  restart: unless-stopped

x-server: &server
  <<: *metrelay
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8640/healthz"]
    interval: 10s
    start_period: 1m

x-province: &province
  METRELAY_BROKER: &province-broker amqp://admin:${PROVINCE_PASSWORD}@province:5672/
  METRELAY_MANAGEMENT: http://admin:${PROVINCE_PASSWORD}@province:15672

x-national: &national
  METRELAY_BROKER: &national-broker amqp://admin:${NATIONAL_PASSWORD}@national:5672/
  METRELAY_MANAGEMENT: http://admin:${NATIONAL_PASSWORD}@national:15672

x-web: &web
  METRELAY_HTTP_LISTEN: ":8640"
  METRELAY_HTTP_OPERATORS: operator:${OPERATOR_PASSWORD:?run ./generate-secrets first}

x-healthy: &healthy {condition: service_healthy}
x-done: &done {condition: service_completed_successfully}

services:
  province-1: {<<: *province-node, hostname: province-1, volumes: ["province-1:/var/lib/rabbitmq"]}
  province-2: {<<: *province-node, hostname: province-2, volumes: ["province-2:/var/lib/rabbitmq"]}
  province-3: {<<: *province-node, hostname: province-3, volumes: ["province-3:/var/lib/rabbitmq"]}

  province:
    <<: *haproxy
    environment: {TIER: province, LOGIN: "admin:${PROVINCE_PASSWORD}"}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    # A queue gets a copy on each node that is there when it is made.
    depends_on: {province-1: *healthy, province-2: *healthy, province-3: *healthy}

  province-topology:
    <<: *metrelay
    restart: on-failure
    command: [metctl, topology, apply, --tier, province]
    environment: *province
    depends_on: {province: *healthy}

  relay:
    <<: *server
    command: [provincial-relay, run, --state, /data, --centre, BEFZ]
    environment:
      <<: [*province, *web]
      METRELAY_UPLINK_BROKER: *national-broker
    volumes: ["relay:/data"]
    ports: ["127.0.0.1:8640:8640"]
    depends_on: {province-topology: *done}

  national-1: {<<: *national-node, hostname: national-1, volumes: ["national-1:/var/lib/rabbitmq"]}
  national-2: {<<: *national-node, hostname: national-2, volumes: ["national-2:/var/lib/rabbitmq"]}
  national-3: {<<: *national-node, hostname: national-3, volumes: ["national-3:/var/lib/rabbitmq"]}

  national:
    <<: *haproxy
    environment: {TIER: national, LOGIN: "admin:${NATIONAL_PASSWORD}"}
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    depends_on: {national-1: *healthy, national-2: *healthy, national-3: *healthy}

  national-topology:
    <<: *metrelay
    restart: on-failure
    command: [metctl, topology, apply, --tier, national]
    environment: *national
    depends_on: {national: *healthy}

  ingest:
    <<: *server
    command: [national-ingest, run, --state, /data]
    environment: {<<: [*national, *web]}
    volumes: ["ingest:/data"]
    ports: ["127.0.0.1:8641:8640"]
    depends_on: {national-topology: *done}

  stations:
    <<: *metrelay
    command: [lab, stations, --dir, /reports, --count, "100"]
    volumes: ["reports:/reports"]

  gateway:
    <<: *metrelay
    command: [station-client, run, --state, /data, --watch, /reports, --delete, --sender, GATEWAY, --centre, BEFZ]
    environment:
      METRELAY_BROKER: *province-broker
    volumes: ["gateway:/data", "reports:/reports"]
    depends_on: {province-topology: *done}

configs:
  rabbitmq: {file: rabbitmq.conf}
  advanced: {file: advanced.config}
  haproxy: {file: haproxy.cfg}
  haproxy-site: {file: haproxy-site.cfg}
  province-peers:
    content: |
      cluster_formation.peer_discovery_backend = classic_config
      cluster_formation.classic_config.nodes.1 = rabbit@province-1
      cluster_formation.classic_config.nodes.2 = rabbit@province-2
      cluster_formation.classic_config.nodes.3 = rabbit@province-3
  national-peers:
    content: |
      cluster_formation.peer_discovery_backend = classic_config
      cluster_formation.classic_config.nodes.1 = rabbit@national-1
      cluster_formation.classic_config.nodes.2 = rabbit@national-2
      cluster_formation.classic_config.nodes.3 = rabbit@national-3

volumes:
  province-1:
  province-2:
  province-3:
  national-1:
  national-2:
  national-3:
  relay:
  ingest:
  gateway:
  reports:
