# Any Debian image with Python 3.11 or newer, and its venv module, will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# For a shared store, postgres,s3. For Ray as well, postgres,s3,ray.
ARG EXTRAS=
COPY docker /pins
RUN python3 -m venv /opt/neurond \
 && /opt/neurond/bin/pip install --no-deps --only-binary :all: \
    $(printf -- '-r /pins/%s.txt ' requirements $(echo "$EXTRAS" | tr , ' '))
COPY pyproject.toml README.md LICENSE /source/
COPY nn_core /source/nn_core
COPY client /source/client
COPY server /source/server
# With no index, this fails if the pins lack something that the server needs.
RUN /opt/neurond/bin/pip install --no-deps /source \
 && /opt/neurond/bin/pip install --no-index "neurond[server${EXTRAS:+,$EXTRAS}]"

FROM ${BASE}
RUN groupadd --gid 10001 neurond \
 && useradd --uid 10001 --gid neurond --home-dir /data --no-create-home neurond \
 && install -d -o neurond -g neurond -m 700 /data
COPY --from=build /opt/neurond /opt/neurond
# Kernels are compiled for the CPU that runs them, so they are kept in the volume and not the image.
ENV PATH=/opt/neurond/bin:$PATH \
    NEUROND_HOME=/data \
    NEUROND_LISTEN=0.0.0.0:50051 \
    NEUROND_HEALTH=127.0.0.1:50052 \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001:10001
WORKDIR /data
VOLUME /data
# gRPC, and HTTP with the console.
EXPOSE 50051 50080
HEALTHCHECK --interval=10s --timeout=10s --start-period=180s CMD ["neurond", "health"]
ENTRYPOINT ["neurond"]
CMD ["serve"]
