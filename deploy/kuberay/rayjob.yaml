# One study, on a cluster that lasts as long as the study does.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: roadsight-study
spec:
  entrypoint: roadsight ablate p2 --data s3://BUCKET/set --out s3://BUCKET/results --gpus 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: [secretRef: {name: roadsight}]
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
