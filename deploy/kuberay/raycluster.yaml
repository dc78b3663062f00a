# A cluster to submit jobs to. It adds GPU workers as jobs ask for them.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: roadsight
spec:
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
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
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
