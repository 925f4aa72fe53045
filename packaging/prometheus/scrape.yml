# Merge into prometheus.yml. The alert rules expect these job names.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: precoold
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6830"]

  - job_name: precool-controller
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6831"]
