"""The Prometheus driver against a real Prometheus, which scrapes a stand-in for a PDU's exporter."""

import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cluster import wait_for
from drivers.harness import rack
from drivers.servers import Prometheus


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(f"{series} {value}\n" for series, value in self.server.series.items()).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def pdu():
    with HTTPServer(("127.0.0.1", 0), Exporter) as server:
        server.series = {}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_fault_is_named_and_clears(site, pdu):
    feed_a, feed_b = 'pdu_watts{rack="r1",feed="a"}', 'pdu_watts{rack="r1",feed="b"}'
    healthy = {feed_a: 3000, feed_b: 1800}
    pdu.series = healthy

    def configure(query):
        meter = {"driver": "prometheus", "url": server.url, "query": query, "max_age_s": 30, "timeout_s": 2}
        site.configure(rack(read_only=True, points={"outlet_c": site.file("outlet", 26), "power_w": meter}))

    def answer(query):
        configure(query)
        return wait_for(lambda: (point := site.points()["power_w"])["fault"] != "timeout" and point, "an answer")

    with Prometheus(site, pdu.server_port) as server:
        wait_for(lambda: answer(feed_a)["value"] == 3000, "the first scrape")
        assert answer("2 * scalar(sum(pdu_watts))")["value"] == 9600
        assert "gives 2 series" in answer("pdu_watts")["detail"]
        assert answer("pdu_watts[1m]")["fault"] == "garbage"
        assert "parse error" in answer("sum(")["detail"]

        configure('sum(pdu_watts{rack="r1"})')
        with site.running():
            site.wait_for_reading("power_w", 4800)
            for series in ({}, {feed_a: "NaN"}):
                pdu.series = series
                site.wait_for_alarms("power-lost", "device-no-reading")
                pdu.series = healthy
                site.wait_for_alarms()

            pdu.series = {feed_a: 3000}
            wait_for(lambda: "selects 1 of the 2 series" in str(site.status()["faults"]), "the missing meter to show")
            site.wait_for_alarms("power-lost", "device-no-reading")
            site.kill()
        with site.running():
            wait_for(lambda: "selects 1 of the 2 series" in str(site.status()["faults"]), "it to show after a crash")
            site.process.send_signal(signal.SIGHUP)
            site.wait_for_reading("power_w", 3000)
            pdu.series = healthy
            site.wait_for_alarms()

            # A sample with its own, old time goes on being served for five minutes, also inside a sum.
            feed_c = 'pdu_watts{rack="r1",feed="c"}'
            pdu.series = {**healthy, feed_c: f"100 {round(1000 * (time.time() - 100))}"}
            site.wait_for_alarms("power-stale", "device-stale")
            pdu.series = {**healthy, feed_c: 200}
            site.wait_for_reading("power_w", 5000)

            with server.frozen():
                site.wait_for_alarms("power-stale", "device-timeout")
            site.wait_for_alarms()
            server.stop()
            site.wait_for_alarms("power-lost", "device-unreachable")
            server.start()
            site.wait_for_alarms()

        configure("sum(pdu_watts) or sum(spare_watts)")
        with site.running():
            # Prometheus notices that a series has gone only if it has scraped that since its restart.
            pdu.series = {**healthy, feed_c: 300}
            site.wait_for_reading("power_w", 5100)
            pdu.series = {feed_a: 3000}
            site.wait_for_reading("power_w", 3000)
            pdu.series = {feed_a: 3100}
            site.wait_for_reading("power_w", 3100)
