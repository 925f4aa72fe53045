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
    # The token of read_token_file in controller.toml, which can move nothing. With TLS, add scheme: https.
    authorization:
      credentials_file: precool-read.token
    static_configs:
      - targets: ["127.0.0.1:6831"]
