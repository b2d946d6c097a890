# The image that Dataproc Serverless runs batches in. Build it with this directory as the context.
# Dataproc mounts Spark and Java into the container, so the image must bring neither.
FROM python:3.11-slim-trixie

# Dataproc's start-up needs both. Debian keeps only its newest version, so a pin would soon break.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 1099 spark \
    && useradd --uid 1099 --gid 1099 --home-dir /home/spark --create-home spark

COPY . /opt/rootlast/worker
# COPY keeps the modes of the checkout, which may be closed to other users.
RUN chmod -R a+rX /opt/rootlast/worker \
    && sh /opt/rootlast/worker/image/install.sh /opt/rootlast/venv

# Without PYSPARK_PYTHON, Spark would use the Conda environment that Dataproc mounts.
ENV PYSPARK_PYTHON=/opt/rootlast/venv/bin/python \
    PATH=/opt/rootlast/venv/bin:$PATH \
    HOME=/home/spark \
    XDG_CACHE_HOME=/tmp/cache

# Dataproc runs the container as this user, whatever the image says.
USER 1099:1099
WORKDIR /home/spark
RUN python /opt/rootlast/worker/image/smoke.py
