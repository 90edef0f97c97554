# The least that Prometheus needs for alerts.yml and grafana.json.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List every replica, and not a load balancer, because each has counters of its own.
  - job_name: orderd
    static_configs:
      - targets: ["127.0.0.1:8051"]
