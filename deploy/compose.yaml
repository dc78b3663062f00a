# docker compose --file deploy/compose.yaml up: a server on a registry in an S3 server, both on the host's loopback.
name: roadsight

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose an access key for the S3 server}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a secret key for the S3 server}

x-roadsight: &roadsight
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    <<: *credentials
    AWS_DEFAULT_REGION: us-east-1
    AWS_ENDPOINT_URL: http://s3:8333
    ROADSIGHT_REGISTRY: s3://roadsight/registry
    ROADSIGHT_TOKEN: ${ROADSIGHT_TOKEN:?choose a token of 16 or more characters}

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1  # its master, volumes and filer ask for no credentials
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=100
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *credentials
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8333/status"]
      interval: 3s
      retries: 20
    restart: unless-stopped

  bucket:
    <<: *roadsight
    command:
      - python
      - -c
      - import boto3; s3 = boto3.client("s3"); s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="roadsight")
    depends_on:
      s3: {condition: service_healthy}

  server:
    <<: *roadsight
    init: true
    ports: ["127.0.0.1:8000:8000"]
    shm_size: 2gb  # Ray passes large images through shared memory
    stop_grace_period: 45s
    healthcheck:
      test: [CMD-SHELL, 'wget --quiet -O- --header "Authorization: Bearer $$ROADSIGHT_TOKEN" http://127.0.0.1:8000/readyz']
      start_period: 2m
    depends_on:
      bucket: {condition: service_completed_successfully}
    restart: unless-stopped

volumes:
  s3:
