# The registry's models on GPUs, at the service roadsight-server-serve-svc, port 8000.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: roadsight-server
spec:
  serveConfigV2: |
    http_options:
      host: 0.0.0.0
      port: 8000
    logging_config:
      enable_access_log: false
    applications:
      - name: roadsight
        import_path: roadsight.cluster.serving:build
        args:
          registry: s3://BUCKET/registry
          cpus: 3
          gpus: 1
          min_replicas: 1
          max_replicas: 4
        deployments:
          - name: gateway
            num_replicas: 2
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # keeps models off the head
      template:
        spec:
          containers:
            - name: head
              image: &image roadsight:0.1.0  # deploy/Dockerfile, pushed where the cluster can pull it
              envFrom: [secretRef: {name: roadsight}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: [secretRef: {name: roadsight}]
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
