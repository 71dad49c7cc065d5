from contextlib import closing

from tests.support.collector import Collector, eventually
from tests.support.programs import whowrote_json
from tests.support.spans import request, span
from whowrote.ledger.database import Parcel
from whowrote.ledger.opening import connect


def test_readiness_and_the_audit_tell_when_judging_is_stuck(tmp_path, monkeypatch):
    with (
        Collector(tmp_path, "--no-grpc") as collector,
        closing(connect(str(tmp_path / "ledger.db"))) as database,
    ):
        monkeypatch.setenv("WHOWROTE_ENDPOINT", collector.url)
        database.append([Parcel(1, b"damaged")], has_judge=False)
        assert collector.export(request(span({}))).status == 200
        eventually(lambda: b"Judging is stuck" in collector.get("/readyz").body)
        assert collector.get("/readyz").status == 503
        (gap,) = whowrote_json("audit", status=1)["gaps"]
        assert gap["kind"] == "stuck" and "damaged" in gap["message"]
        with database.write() as session:
            session.run("DELETE FROM inbox WHERE body = ?", b"damaged")
        eventually(lambda: collector.get("/readyz").status == 200)
        assert whowrote_json("audit")["account"]["stored"] == 1
