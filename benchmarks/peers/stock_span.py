"""The stock OpenTelemetry SDK: a span of ten attributes, exported over HTTP."""

import json
import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.harness.cpu import cost, texts


def main(endpoint, calls, seed, value_bytes):
    provider, exporter = TracerProvider(), OTLPSpanExporter(f"{endpoint}/v1/traces", timeout=60)
    # The default queue drops part of a burst, which would then cost nothing to export.
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=max(calls, 2048)))
    tracer, values = provider.get_tracer("agent"), texts(seed, calls, value_bytes)

    def work():
        for number, value in enumerate(values):
            attributes = {
                "gen_ai.operation.name": "update_memory",
                "gen_ai.memory.store.id": "memories",
                "gen_ai.memory.record.id": f"memory-{number}",
                "gen_ai.memory.record.content": value,
                "gen_ai.memory.record.count": 1,
                "gen_ai.memory.scope": "user",
                "gen_ai.agent.name": "support",
                "gen_ai.conversation.id": "s1",
                "user.id": "4417",
                "tenant.id": "acme",
            }
            with tracer.start_as_current_span("update_memory", attributes=attributes):
                pass

    print(json.dumps(cost("span", work, calls, provider.force_flush)))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
