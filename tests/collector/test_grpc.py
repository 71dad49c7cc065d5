import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from tests.support.spans import log, request, span


@pytest.fixture
def channel(collector):
    with grpc.insecure_channel(collector.grpc_url.removeprefix("http://")) as opened:
        yield opened


def test_traces_and_logs_are_stored_with_partial_success(channel, stored):
    root = span(name="x" * (5 << 20))  # past gRPC's usual limit
    reply = TraceServiceStub(channel).Export(request(root, span(span_id=b"")))
    assert reply.partial_success.rejected_spans == 1
    verdict = log("gen_ai.evaluation.result", {"gen_ai.evaluation.name": "safety"}, parent=root)
    assert not LogsServiceStub(channel).Export(request(verdict)).HasField("partial_success")
    [turn] = stored.show(root.trace_id.hex()).turns
    assert [verdict.name for verdict in turn.verdicts] == ["safety"]


@pytest.mark.parametrize(
    ("service", "size", "code", "cause"),
    [
        ("trace.v1.TraceService", 2, grpc.StatusCode.INVALID_ARGUMENT, "cut short"),
        ("trace.v1.TraceService", 65 << 20, grpc.StatusCode.RESOURCE_EXHAUSTED, "larger than"),
        ("metrics.v1.MetricsService", 2, grpc.StatusCode.UNIMPLEMENTED, "not metrics"),
    ],
)
def test_a_refusal_has_the_code_that_otlp_prescribes(channel, service, size, code, cause):
    export = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
    with pytest.raises(grpc.RpcError) as caught:
        export(b"\x0a" * size)
    assert caught.value.code() == code and cause in caught.value.details()
