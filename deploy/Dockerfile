# From the repository's root: docker build -f deploy/Dockerfile -t whowrote .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/whowrote && /opt/whowrote/bin/pip install --no-cache-dir '.[postgres,grpc]'

FROM python:3.11-slim
RUN useradd --uid 10001 whowrote && install -d -o whowrote -m 700 /data
COPY --from=build /opt/whowrote /opt/whowrote
ENV PATH=/opt/whowrote/bin:$PATH WHOWROTE_HOME=/data
USER 10001
# The SQLite ledger, if WHOWROTE_LEDGER is not set.
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz', timeout=5)"]
ENTRYPOINT ["whowrote"]
CMD ["serve", "--host", "0.0.0.0"]
