apiVersion: 1
providers:
  - name: nearvote
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
