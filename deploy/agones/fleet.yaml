# Match servers, each with a transit-agent. Replace both images, the port, the NATS URL and the region.
# See docs/deploying.md.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      container: game
      ports:
        - {name: default, containerPort: 7777}
      health:
        # The agent reports health only once the game polls it.
        initialDelaySeconds: 60
      template:
        spec:
          # A Service's variables can start with MUSTER_, like those that stand for flags.
          enableServiceLinks: false
          terminationGracePeriodSeconds: 60
          initContainers:
            # The only container that sees the signing key. It has exited before the game starts.
            - name: credentials
              image: muster
              args:
                - credentials
                - agent
                - --signing-key=/run/signing/agents.key
                - --id=$(POD_NAME)
                - --out=/run/muster/agent.creds
                - --expires=720h
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
              securityContext: &confined
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: signing, mountPath: /run/signing, readOnly: true}
                - {name: credentials, mountPath: /run/muster}

            # restartPolicy makes it a sidecar: it starts before the game, and gets SIGTERM after the game exits.
            - name: agent
              image: muster
              restartPolicy: Always
              # Its id is the one in its credentials: the pod's name, which is also the GameServer's.
              args:
                - transit-agent
                - --nats=nats://nats:4222
                - --nats-creds=/run/muster/agent.creds
                # The region under which the allocator names this cluster. A server in any other is refused.
                - --region=eu
                - --on-demand
                - --agones-sdk=http://localhost:9358
                - --agones-health
                - --log-format=json
              lifecycle:
                # Unlike its SIGTERM, a sidecar's hook is not held back, so the close starts while the game runs.
                preStop:
                  exec:
                    command: [/muster, close, transit, --deadline=30s]
              resources:
                requests: {cpu: 20m, memory: 32Mi}
              securityContext: *confined
              volumeMounts:
                - {name: credentials, mountPath: /run/muster, readOnly: true}

          containers:
            - name: game
              image: game
              lifecycle:
                # Holds back the game's SIGTERM, so that it goes on polling until the close is over.
                preStop:
                  sleep: {seconds: 40}

          volumes:
            - name: signing
              secret: {secretName: muster-signing-key}
            - name: credentials
              emptyDir: {medium: Memory, sizeLimit: 1Mi}
