global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hedgerow-reader
    static_configs:
      - targets: [reader:9464]
  - job_name: hedgerow-archiver
    static_configs:
      - targets: [archiver:9465]
