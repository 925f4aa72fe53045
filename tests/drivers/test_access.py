"""Who may call a controller: tokens, TLS and local users."""

import os
import pwd
import signal
import socket
import ssl
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from drivers.harness import ADMIN_TOKEN, TOKEN, door, refusal, reload
from prometheus_client.parser import text_string_to_metric_families


def fetch(url, token, context=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    return opener.open(urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"}), timeout=60).read()


def test_a_read_only_token_gets_metrics_and_nothing_that_writes(site):
    site.configure(door(site, points={"power_w": site.file("absent")}), read_token_file=site.secret("reader", "watch"))
    with site.running():
        site.wait_for_alarms("power-lost")
        assert refusal(site, "POST", "/v1/racks/r1/precool", {"id": "a", "rack_w": 1}, token="watch") == 403
        assert refusal(site, "GET", "/metrics", token="wrong") == 401
        site.announce(20000, id="secret-job")
        text = fetch(f"http://{site.address}/metrics", "watch").decode()
    samples = {
        (sample.name.removeprefix("precool_controller_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert (samples["load_watts", "r1"], samples["requests", "r1"], samples["alarm", "power-lost", "r1"]) == (2e4, 1, 1)
    assert ("power_watts", "r1") not in samples
    assert "secret-job" not in text


def test_https_is_verified_by_commands_and_survives_a_bad_certificate(site, certificate):
    site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=certificate.key)
    with site.running():
        assert site.precool("override", "r1", "--clear").returncode == 0
        broken = site.secret("broken.pem", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----")
        site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=broken)
        assert not reload(site)
        trusting = ssl.create_default_context(cafile=certificate.file)
        assert b'"r1"' in fetch(f"https://{site.address}/v1/racks", TOKEN, trusting)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_before_1_2_is_refused(site, certificate):
    site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=certificate.key)
    old = ssl.create_default_context(cafile=certificate.file)
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.minimum_version, old.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with site.running():
        host, port = site.address.split(":")
        with socket.create_connection((host, port)) as link, pytest.raises(OSError, match="EOF|ALERT|reset"):
            old.wrap_socket(link, server_hostname=host)


@pytest.mark.parametrize("allowed", [True, False])
def test_plain_http_beyond_loopback_takes_a_setting(site, allowed):
    site.configure(door(site), listen="0.0.0.0:0", allow_plain_http=allowed)
    checked = site.check()
    assert (checked.returncode == 0, "allow_plain_http" not in checked.stderr) == (allowed, allowed)


CALL = """import http.client, sys
address, method, path, token, wait = sys.argv[1:]
link = http.client.HTTPConnection(address)
body = '{"id": "job", "rack_w": 20000}' if method == "POST" else None
link.request(method, path, body, {"Authorization": "Bearer " + token} if token else {})
print(link.getresponse().status if wait else 0)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as other users")
@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_without_a_token_ordinary_users_may_only_read(site, listen):
    def call(uid, method, path, token="", wait="yes"):
        command = [sys.executable, "-Ic", CALL, site.address, method, path, token, wait]
        return int(subprocess.check_output(command, user=uid, cwd="/"))

    if listen.startswith("[") and " lo" not in subprocess.getoutput("cat /proc/net/if_inet6"):
        pytest.skip("loopback has no IPv6 address")
    ordinary, service = 54321, 321
    job, withdrawal = ("POST", "/v1/racks/r1/precool"), ("DELETE", "/v1/racks/r1/precool/job")
    site.configure(door(site), token_file=None, listen=listen)
    with site.running():
        assert call(ordinary, *job) == 403
        for uid in (0, service, *(user.pw_uid for user in pwd.getpwall() if user.pw_name == "slurm")):
            assert call(uid, *job) == 200
        assert call(ordinary, *withdrawal) == 403
        assert call(ordinary, "GET", "/metrics") == 200

        # The kernel may show root as the owner of a socket that its caller has closed.
        site.process.send_signal(signal.SIGSTOP)
        call(ordinary, *withdrawal, wait="")
        site.process.send_signal(signal.SIGCONT)
        site.status()
        assert site.status()["requests"] == ["job"]
        assert call(ordinary, *withdrawal, ADMIN_TOKEN) == 204
