"""What can be checked of the pins, the image, Compose and Kubernetes without running them."""

import json
import re
import tomllib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.main import get_command

from askance.cli.main import app
from askance.engine.live.places import DEFAULT_STATE
from askance.journal.outbox import MOST_BYTES
from askance.service import limits

ROOT = Path(__file__).parents[2]


def read(name):
    return (ROOT / name).read_text()


PYPROJECT = tomllib.loads(read("pyproject.toml"))
DOCKERFILE = read("Dockerfile")
IMAGE_VARIABLES = dict(re.findall(r"\b((?:ASKANCE|XDG)_\w+)=(\S+)", DOCKERFILE))
COMPOSE = yaml.safe_load(read("docker-compose.yml"))
SERVICES = COMPOSE["services"]
KUBERNETES = {
    (item["kind"], item["metadata"]["name"]): item["spec"]
    for item in yaml.safe_load_all(read("deploy/kubernetes.yml"))
}
PODS = {name: spec["template"] for (_, name), spec in KUBERNETES.items() if "template" in spec}
POD = PODS["askance"]["spec"]
(CONTAINER,) = POD["containers"]
COMMANDS = get_command(app).commands
SECRETS = {"ASKANCE_SECRET", "ASKANCE_API_KEYS", "ASKANCE_ADMIN_KEYS"}
IMAGE = f"askance:{PYPROJECT['project']['version']}"
WORKING_DIRECTORY = re.findall(r"^WORKDIR (.+)", DOCKERFILE, re.MULTILINE)[-1]


def variables_of(command):
    return {option.envvar for option in COMMANDS[command].params if option.envvar} | SECRETS


def options_given(arguments, variables):
    """What the command line makes of these in the image."""
    name, *rest = arguments
    variables = {k: v for k, v in (IMAGE_VARIABLES | variables).items() if "ASKANCE" in k}
    assert set(variables) <= variables_of(name)
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in variables.items():
            patch.setenv(variable, value)
        return COMMANDS[name].make_context(name, rest).params


def mounts(service):
    """Sources by their paths in the container."""
    pairs = (volume.split(":")[:2] for volume in SERVICES[service]["volumes"])
    return {PurePosixPath(target): source for source, target in pairs}


def source_of(service, path):
    (target,) = (target for target in mounts(service) if PurePosixPath(path).is_relative_to(target))
    return mounts(service)[target], PurePosixPath(path).relative_to(target)


def pins(name):
    lines = read(f"requirements/{name}.txt").splitlines()
    return {Requirement(line) for line in lines if not line.startswith("#")}


@pytest.mark.parametrize("name", ["build", "run", "test", "bench"])
def test_the_pins_satisfy_pyproject(name):
    project = PYPROJECT["project"]
    wanted = project["dependencies"] + project["optional-dependencies"].get(name, [])
    if name == "build":
        wanted = PYPROJECT["build-system"]["requires"]
    for requirement in map(Requirement, wanted):
        found = [pin for pin in pins(name) if pin.name == canonicalize_name(requirement.name)]
        assert found, f"{requirement} is not pinned; run requirements/lock"
        for pin in found:
            assert str(pin.specifier).removeprefix("==") in requirement.specifier


def test_each_set_of_pins_contains_the_smaller_ones():
    run, test, bench = (
        {(pin.name, pin.specifier) for pin in pins(name)} for name in ("run", "test", "bench")
    )
    assert run < test < bench


def test_the_image_copies_only_files_that_reach_the_build():
    allowed = re.findall(r"^!(.+)", read(".dockerignore"), re.MULTILINE)
    sources = " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert sources
    for source in sources:
        assert (ROOT / source).exists()
        assert any(Path(source).is_relative_to(path) for path in allowed), source


def test_the_image_serves_on_the_port_it_exposes():
    options = options_given(json.loads(re.search(r"^CMD (.+)", DOCKERFILE, re.MULTILINE)[1]), {})
    assert options["host"] == "0.0.0.0"
    assert f"\nEXPOSE {options['port']} " in DOCKERFILE
    assert not options["no_auth"]


def test_compose_connects_its_services():
    service = SERVICES["askance"]
    options = options_given(service["command"], service["environment"])
    assert options["no_auth"]
    assert service["image"] == IMAGE
    assert urlsplit(options["state"]).hostname in service["depends_on"]
    journal = urlsplit(options["journal"])
    assert journal.hostname in service["depends_on"]
    database = SERVICES[journal.hostname]["environment"]
    assert journal.username == journal.path[1:] == database["POSTGRES_USER"]
    assert service["environment"]["PGPASSWORD"] == database["POSTGRES_PASSWORD"]
    assert service["ports"][0].endswith(f":{options['port']}")
    (job,) = yaml.safe_load(read("deploy/prometheus/prometheus.yml"))["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"askance:{options['port']}"]}]
    (source,) = yaml.safe_load(read("deploy/grafana/datasources/prometheus.yml"))["datasources"]
    url = urlsplit(source["url"])
    assert SERVICES[url.hostname]["ports"][0].endswith(f":{url.port}")


@pytest.mark.parametrize("service", SERVICES)
def test_compose_publishes_on_loopback_and_mounts_what_exists(service):
    assert all(port.startswith("127.0.0.1:") for port in SERVICES[service].get("ports", []))
    for source in mounts(service).values():
        assert (ROOT / source).exists() if source.startswith(".") else source in COMPOSE["volumes"]


def test_compose_keeps_the_secret_kernels_and_outbox_on_volumes():
    paths = [f"{IMAGE_VARIABLES[name]}/askance" for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")]
    for path in (*paths, f"{WORKING_DIRECTORY}/{DEFAULT_STATE}"):
        assert source_of("askance", path)[0] in COMPOSE["volumes"]


def test_grafana_finds_the_dashboard():
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert ROOT.joinpath(*source_of("grafana", home)).is_file()
    (provider,) = yaml.safe_load(read("deploy/grafana/dashboards/provider.yml"))["providers"]
    assert PurePosixPath(home).is_relative_to(provider["options"]["path"])


def variables_in(pod):
    (container,) = PODS[pod]["spec"]["containers"]
    return {one["name"]: one.get("value") or one["valueFrom"] for one in container["env"]}


@pytest.mark.parametrize("name", ["askance", "askance-review"])
def test_kubernetes_runs_a_command_that_exists_with_secrets_from_a_secret(name):
    pod, variables = PODS[name]["spec"], variables_in(name)
    (container,) = pod["containers"]
    assert all("secretKeyRef" in variables[one] for one in SECRETS & set(variables))
    options = options_given(container["args"], {k: str(v) for k, v in variables.items()})
    assert options["port"] == container["ports"][0]["containerPort"]
    assert str(Path(options["model"]).parent) in [m["mountPath"] for m in container["volumeMounts"]]
    assert container["image"] == IMAGE
    assert pod["enableServiceLinks"] is False  # or ASKANCE_PORT would be set, to a URL
    user = int(re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1])
    assert pod["securityContext"]["runAsUser"] == user != 0
    journal = urlsplit(options["journal"])
    database = variables_in(journal.hostname)
    assert journal.username == journal.path[1:] == database["POSTGRES_USER"]
    assert variables["PGPASSWORD"] == database["POSTGRES_PASSWORD"]


@pytest.mark.parametrize("name", PODS)
def test_each_kubernetes_service_finds_its_pods(name):
    service, (container,) = KUBERNETES["Service", name], PODS[name]["spec"]["containers"]
    assert service["selector"] == PODS[name]["metadata"]["labels"]
    assert service["ports"][0]["targetPort"] == container["ports"][0]["name"]


def test_a_replicas_outbox_outlives_its_pod_and_fits_its_disk():
    (claim,) = KUBERNETES["StatefulSet", "askance"]["volumeClaimTemplates"]
    mount = {"name": claim["metadata"]["name"], "mountPath": WORKING_DIRECTORY}
    assert mount in CONTAINER["volumeMounts"]
    assert int(claim["spec"]["resources"]["requests"]["storage"][:-2]) * 2**30 > MOST_BYTES
    assert POD["securityContext"]["fsGroup"] == POD["securityContext"]["runAsGroup"]


def test_requests_in_flight_and_the_outbox_have_time_to_finish():
    # The supervisor allows its workers two seconds more than they should need.
    needed = limits.NOTICE_SECONDS + limits.SHUTDOWN_SECONDS + 2 + limits.DRAIN_SECONDS
    pause = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
    assert POD["terminationGracePeriodSeconds"] > pause + needed
    assert int(SERVICES["askance"]["stop_grace_period"].removesuffix("s")) > needed
    assert int(re.search(r"--stop-timeout (\d+)", read("docs/operations.md"))[1]) > needed


def test_the_runbook_has_every_variable_and_key_of_the_secret():
    runbook = read("docs/operations.md")
    assert set(re.findall(r"ASKANCE_[A-Z_]+", runbook)) == variables_of("serve")
    given = set(re.findall(r"--from-(?:file|literal)=([\w-]+)=", runbook))
    assert given == set(re.findall(r"askance, key: ([\w-]+)", read("deploy/kubernetes.yml")))
