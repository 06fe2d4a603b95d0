global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: nearvote
    static_configs:
      # To watch the replicas too, add replica-1:9464 and replica-2:9464.
      - targets: ["server:9464"]
