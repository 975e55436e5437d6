# Three NATS nodes, two coordinators and a load test on one machine. See docs/deploying.md.

x-muster: &muster
  image: muster
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  # Only their owner can read the credentials.
  user: "${OWNER:?set it to the output of id -u}"
  read_only: true
  cap_drop: [ALL]

x-nats: &nats
  image: nats:2.15.3
  command: [--config=/etc/nats/nats.conf, --store_dir=/data]
  restart: unless-stopped

x-coordinator: &coordinator
  <<: *muster
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [nats-1, nats-2, nats-3]
  command:
    - coordinator
    - --listen=0.0.0.0:7450
    - --nats=nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    - --nats-creds=/run/coordinator.creds
    - --replicas=3
    - --store-limit=1GiB
  environment:
    MUSTER_TOKEN: "${MUSTER_TOKEN:?set it to a long random string}"
  volumes:
    - &creds
      type: bind
      source: ./credentials/coordinator.creds
      target: /run/coordinator.creds
      read_only: true

services:
  credentials:
    <<: *muster
    profiles: [tools]
    command: [credentials, init, /compose/credentials, "--routes=nats-1:6222,nats-2:6222,nats-3:6222"]
    volumes:
      - {type: bind, source: ., target: /compose}

  nats-1:
    <<: *nats
    environment: {NATS_NAME: nats-1}
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - &conf {type: bind, source: ./credentials/nats, target: /etc/nats, read_only: true}
      - {type: volume, source: nats-1, target: /data}

  nats-2:
    <<: *nats
    environment: {NATS_NAME: nats-2}
    ports: ["127.0.0.1:4223:4222"]
    volumes:
      - *conf
      - {type: volume, source: nats-2, target: /data}

  nats-3:
    <<: *nats
    environment: {NATS_NAME: nats-3}
    ports: ["127.0.0.1:4224:4222"]
    volumes:
      - *conf
      - {type: volume, source: nats-3, target: /data}

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:7450:7450"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:7460:7450"]

  # It plays many servers over a few connections, which an agent's credentials do not allow.
  loadtest:
    <<: *muster
    profiles: [tools]
    depends_on: [coordinator-1, coordinator-2]
    command:
      - loadtest
      - --nats=nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
      - --nats-creds=/run/coordinator.creds
      - "--tickets=${TICKETS:-20000}"
    volumes:
      - *creds

volumes:
  nats-1:
  nats-2:
  nats-3:
