# serve run deploy/serve.yaml, or on a running cluster: serve deploy deploy/serve.yaml
http_options:
  host: 127.0.0.1  # other machines are answered only if the cluster's nodes have ROADSIGHT_TOKEN
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: roadsight
    import_path: roadsight.cluster.serving:build
    args:  # the options of `roadsight serve`; without `registry`, the head's $ROADSIGHT_REGISTRY or ./registry
      cpus: 2
      gpus: 0
      min_replicas: 1
      max_replicas: 4
