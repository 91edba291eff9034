apiVersion: v2
name: sbxfs
description: A hub, and a pool of runners that run its clients' commands in sandboxes
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
