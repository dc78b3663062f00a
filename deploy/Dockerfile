# docker build --file deploy/Dockerfile --tag roadsight .
# One image serves and trains, on CPUs or NVIDIA GPUs: torch's wheels bring CUDA with them.
FROM python:3.14-slim

# Triton compiles its launchers with gcc, and KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/roadsight
RUN pip install --no-cache-dir --constraint /opt/roadsight/constraints.txt /opt/roadsight

RUN useradd --create-home --uid 1000 roadsight
USER 1000
WORKDIR /home/roadsight

# With this file in its home, Ray does not ask cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""

EXPOSE 8000
CMD ["roadsight", "serve", "--host", "0.0.0.0"]
