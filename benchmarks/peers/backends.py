"""The tracing backends. Two listen on every interface, so all run with only loopback in sight."""

import re
import socket

from benchmarks.harness.figures import require
from benchmarks.harness.servers import Server, connect, exchange, free_port
from benchmarks.span_load import SERVICE


class Backend(Server):
    form = "otlp"
    #: A slow backend is started once, and takes only so many spans for each repeat.
    spans_per_repeat = None

    def __init__(self, folder, environment):
        interfaces = [name for _, name in socket.if_nameindex()]
        require(interfaces == ["lo"], "Peers run only through `python -m benchmarks`, on loopback.")
        super().__init__(folder)
        self.programs = environment / "bin"


class Jaeger(Backend):
    """On Badger, which by default does not sync: what it has counted is not yet durable."""

    form = "thrift"
    health_path = "/"
    ingest_path = "/api/traces"
    content_type = "application/x-thrift"
    trace_path = "/api/traces/{}"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.port, self.health_port, self.query_port = 14268, 14269, 16686

    def command(self):
        return [
            self.programs / "jaeger-all-in-one",
            "--collector.queue-size=200000",  # the default acknowledges a burst, and drops most
            "--badger.ephemeral=false",
            "--badger.directory-key=keys",
            "--badger.directory-value=values",
            "--badger.span-store-ttl=438000h",  # it runs from the span's own time
            "--log-level=warn",
        ]

    def environment(self):
        return {"SPAN_STORAGE_TYPE": "badger", "JAEGER_DISABLED": "true"}  # no traces of itself

    def stored(self):
        with connect(self.health_port) as connection:
            metrics = exchange(connection, "/metrics")[1].decode()

        def total(series):
            return sum(map(float, re.findall(rf"^jaeger_{series} (\S+)", metrics, re.M)))

        require(not total(r"spans_dropped_total\S*"), "Jaeger dropped spans: use a smaller size.")
        return round(total(rf'spans_saved_by_svc_total\S*result="ok",svc="{SERVICE}"\S*'))


class Mlflow(Backend):
    """With one worker and no job runners, which is its smallest in memory."""

    spans_per_repeat = 4096
    trace_path = "/api/3.0/mlflow/traces/get?trace_id=tr-{}"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.headers["x-mlflow-experiment-id"] = "0"

    def command(self):
        options = f"--backend-store-uri sqlite:///mlflow.db --workers 1 --port {self.port}"
        return [self.programs / "mlflow", "server", *options.split()]

    def environment(self):
        return {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }

    def stored(self):
        return self.sql("mlflow.db", "SELECT COUNT(*) FROM spans")


class Phoenix(Backend):
    spans_per_repeat = 1024
    health_path = "/healthz"
    trace_path = "/v1/projects/default/spans?trace_id={}"

    def command(self):
        return [self.programs / "phoenix", "serve"]

    def environment(self):
        return {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_WORKING_DIR": str(self.folder),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }

    def stored(self):
        return self.sql("phoenix.db", "SELECT COUNT(*) FROM spans")


BACKENDS = {"jaeger": Jaeger, "mlflow": Mlflow, "phoenix": Phoenix}
