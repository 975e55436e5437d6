# Build it from deploy/Dockerfile and push it where your nodes can pull it.
image: muster
imagePullSecrets: []

coordinators: 2

# Regions and modes: --set-file config=modes.yaml. It is stored only if the cluster has none yet.
config: ""

nats:
  urls: [nats://nats:4222]
  # Copies of each record.
  replicas: 3
  # Each NATS node must be able to set aside 1.625 times this.
  storeLimit: 8GiB
  # A Secret with the key coordinator.creds.
  credsSecret: muster-coordinator
  # A Secret with the key ca.crt, if a private authority signs NATS' certificate.
  caSecret: ""
  # A TLS Secret, if NATS asks for client certificates.
  certSecret: ""

# A Secret with the key token, for the admin API and the metrics.
tokenSecret: muster-admin

# A Secret with the files that the configuration names, such as a webhook's key.
filesSecret: ""

# Namespaces in which the coordinators may allocate Agones GameServers. With any, the configuration can name
# the files kubernetes/token and kubernetes/ca.crt.
agonesNamespaces: []

extraArgs: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
resources:
  requests: {cpu: 500m, memory: 512Mi}

# A coordinator hands over its shards, and then gives open requests 5 s.
terminationGracePeriodSeconds: 30
