"""What the collector answers, in the messages that OTLP prescribes for HTTP and gRPC alike."""

from http import HTTPStatus

from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from whowrote.otlp.translate import Tally
from whowrote.otlp.wire import Signal

RETRY_SECONDS = 1  # stock exporters drop a batch at once if asked to wait past their deadline
RETRY_INFO = RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
NO_METRICS = (
    "whowrote stores traces and logs, not metrics. Send metrics elsewhere with "
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT, or set OTEL_METRICS_EXPORTER=none."
)

_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.NOT_FOUND: code_pb2.UNIMPLEMENTED,
    HTTPStatus.METHOD_NOT_ALLOWED: code_pb2.UNIMPLEMENTED,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.MISDIRECTED_REQUEST: code_pb2.PERMISSION_DENIED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


class Refusal(Exception):
    """A request was refused, and none of it was stored. Only a 503 is worth resending unchanged."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_temporary(self) -> bool:
        return self.status == HTTPStatus.SERVICE_UNAVAILABLE

    def as_status(self) -> Status:
        status = Status(code=_CODES.get(self.status, code_pb2.INVALID_ARGUMENT), message=str(self))
        if self.is_temporary:
            status.details.add().Pack(RETRY_INFO)
        return status


def unavailable(cause: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{cause} Send it again shortly.")


def acknowledgement(signal: Signal, tally: Tally) -> Message:
    notes = []
    if tally.rejected:
        notes.append(f"Rejected, and kept for inspection: {tally.why}.")
    if tally.ignored:
        notes.append(f"{tally.ignored} log record(s) are not evidence or verdicts: not stored.")
    reply = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if notes:
        count = "rejected_spans" if signal == "traces" else "rejected_log_records"
        setattr(reply.partial_success, count, tally.rejected)
        reply.partial_success.error_message = " ".join(notes)
    return reply
