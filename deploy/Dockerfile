# One image for both roles. From the repository's root:
#   docker build -f deploy/Dockerfile -t suffice .
# BASE may be any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/suffice
COPY . /source
RUN /opt/suffice/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[excel,postgres]' \
    && /opt/suffice/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# A new named volume takes the owner of the folder that it covers, so these exist beforehand.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /srv/suffice suffice \
    && install -d -o suffice -g suffice -m 700 /srv/suffice \
        /srv/demo/coordinator /srv/demo/bank /srv/demo/insurer /srv/demo/telecom
COPY --from=build /opt/suffice /opt/suffice
COPY deploy/healthcheck.py deploy/set_up_demo.py /opt/suffice/
ENV PATH=/opt/suffice/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /srv/suffice
EXPOSE 8400 7700 7701
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "/opt/suffice/healthcheck.py"]
CMD ["suffice", "coordinator", "serve"]
