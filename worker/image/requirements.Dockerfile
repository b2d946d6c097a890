# What `rootlast image build` builds: a qualified image with a config's locked requirements added.
ARG BASE
# hadolint ignore=DL3006
FROM $BASE

USER 0
COPY requirements /opt/rootlast/requirements
RUN sh /opt/rootlast/worker/image/add-requirements.sh /opt/rootlast/venv /opt/rootlast/requirements

USER 1099:1099
RUN python /opt/rootlast/worker/image/smoke.py
