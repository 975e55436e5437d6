apiVersion: v2
name: muster
description: Muster's coordinators, for a NATS cluster that you run.
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
