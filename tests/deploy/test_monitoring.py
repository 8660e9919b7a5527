"""The alert rules and the dashboard, against Prometheus scraping a real server."""

import json
import math
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
import yaml

import askance
from askance.training.simulation import simulate_payments

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/prometheus"
RULES = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/askance.json").read_text())
QUERIES = {
    f"{panel['title']}: {target['legendFormat']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
KEY, ADMIN_KEY = "a-key-for-tests", "an-admin-key-for-tests"
PATIENCE = 120


class Stack(NamedTuple):
    service: httpx.Client
    prometheus: httpx.Client

    def values(self, expression):
        answer = self.prometheus.get("/api/v1/query", params={"query": expression}).json()
        assert answer["status"] == "success", answer
        assert not answer.get("warnings")
        return [float(series["value"][1]) for series in answer["data"]["result"]]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def promtool(*arguments, given=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def wait_until(condition, failure):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.2)


@contextmanager
def running(command, address, ready_path, log):
    def ready():
        assert process.poll() is None, log.read_text()
        try:
            return client.get(ready_path).is_success
        except httpx.TransportError:
            return False

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://{address}", timeout=PATIENCE, trust_env=False) as client,
    ):
        try:
            wait_until(ready, f"{address} did not start; see {log}")
            yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    prometheus, folder = program("prometheus"), tmp_path_factory.mktemp("monitoring")
    payments = simulate_payments(cards=100, days=40).drop("fraud")
    model = folder / "model.askance"
    askance.train(payments, id="id", time="time", amount="amount", entity=["card"]).save(model)

    with ExitStack() as started:
        patch = started.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("ASKANCE_API_KEYS", KEY)
        patch.setenv("ASKANCE_ADMIN_KEYS", ADMIN_KEY)
        address = free_address()
        command = [sys.executable, "-m", "askance", "serve", model, "--shadow", model]
        command += ["--state", folder / "state", "--port", address.partition(":")[2]]
        service = started.enter_context(running(command, address, "/readyz", folder / "serve.log"))

        config = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [address]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = free_address()
        command = [
            prometheus,
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'series'}",
            f"--web.listen-address={address}",
        ]
        log = folder / "prometheus.log"
        stack = Stack(service, started.enter_context(running(command, address, "/-/ready", log)))

        usual = payments.drop("id", "time").row(-1, named=True)
        strange = usual | {"amount": 90_000.0, "country": "AQ", "category": None}
        ids = count()
        signed, admin = ({"Authorization": f"Bearer {key}"} for key in (KEY, ADMIN_KEY))

        def traffic_is_seen():
            for payment, headers, status in (
                (usual, signed, 200),
                (strange, signed, 200),
                (usual | {"amount": "much"}, signed, 422),
                (usual, {}, 401),
            ):
                body = payment | {"id": next(ids)}
                assert service.post("/v1/score", json=body, headers=headers).status_code == status
            label = {"id": body["id"] - 2, "label": True}  # the strange one
            assert service.post("/v1/labels", json=label, headers=admin).is_success
            # The last series to appear, once it has the two samples that a rate needs.
            rate = 'rate(askance_requests_total{status="422"}[5m])'
            return any(stack.values(rate)) and stack.values("askance_precision")

        wait_until(traffic_is_seen, f"Prometheus saw no traffic; see {log}")
        yield stack


def test_the_configuration_and_rules_are_valid():
    promtool("check", "config", "--lint-fatal", FOLDER / "prometheus.yml")


def test_the_rules_pass_their_unit_tests():
    promtool("test", "rules", FOLDER / "alerts.test.yml")


def test_every_alert_is_tested_both_firing_and_quiet():
    tested = {
        (case["alertname"], bool(case["exp_alerts"]))
        for test in yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert tested == {(name, firing) for name in RULES for firing in (True, False)}


def test_the_runbook_has_every_alert():
    runbook = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"^\| `(Askance\w+)`", runbook, re.MULTILINE)) == set(RULES)


def test_the_runbook_has_every_metric(stack):
    runbook = (ROOT / "docs/operations.md").read_text()
    exported = re.findall(r"^# TYPE askance_(\w+)", stack.service.get("/metrics").text, re.M)
    assert exported
    assert [name for name in exported if f"`{name}`" not in runbook] == []


def test_metrics_pass_promtool(stack):
    promtool("check", "metrics", given=stack.service.get("/metrics").text)


def test_the_dashboard_finds_its_job(stack):
    (variable,) = (item for item in DASHBOARD["templating"]["list"] if item["name"] == "job")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    answer = stack.prometheus.get(f"/api/v1/label/{label}/values", params={"match[]": metric})
    assert answer.json()["data"] == ["askance"]


@pytest.mark.parametrize("name", QUERIES)
def test_a_dashboard_query_has_data(stack, name):
    expression = QUERIES[name].replace("$job", "askance").replace("$__rate_interval", "5m")
    values = stack.values(expression)
    assert values
    assert all(map(math.isfinite, values))


@pytest.mark.parametrize("name", RULES)
def test_an_alert_has_data(stack, name):
    # With `bool`, a comparison keeps its series whether or not the alert would fire.
    expression, comparisons = re.subn(r" (>|<|==) ", r" \1 bool ", RULES[name])
    assert comparisons
    assert stack.values(expression)
    for metric in re.findall(r"\b(?:askance_\w+|up\b)", expression):
        assert stack.values(metric), f"{metric} is not exported"


@pytest.mark.parametrize("probe", ["startupProbe", "readinessProbe", "livenessProbe"])
def test_a_kubernetes_probe_succeeds_without_a_key(stack, probe):
    replicas, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes.yml").read_text())
    (container,) = replicas["spec"]["template"]["spec"]["containers"]
    assert stack.service.get(container[probe]["httpGet"]["path"]).status_code == 200
