"""The conversation that each agent has, and the stock OpenTelemetry setup that exports it."""

from typing import NamedTuple


class Exchange(NamedTuple):
    question: str
    city: str
    forecast: str
    reply: str


USER, SESSION = "4417", "holiday"
EXCHANGES = [
    Exchange("Should I pack an umbrella?", "Oslo", "Sleet until Thursday", "Bring a raincoat."),
    Exchange("大阪の天気はどうですか", "Osaka", "Humid with thunder", "夕立に注意してください"),
]


def weather(city: str) -> dict:
    """Look up a city's forecast."""
    return {"forecast": next(each.forecast for each in EXCHANGES if each.city == city)}


def start_tracing(service):
    """Export to OTEL_EXPORTER_OTLP_ENDPOINT. The provider flushes when the program exits."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return trace.get_tracer(service)
