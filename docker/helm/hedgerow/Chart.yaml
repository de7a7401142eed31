apiVersion: v2
name: hedgerow
description: Kafka readers that serve fetches from object storage, and the archiver that fills it
type: application
version: 0.2.0
kubeVersion: ">=1.27.0-0"
