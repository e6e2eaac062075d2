"""A stand-in for the Kubeflow Pipelines API, of which no server is packaged.

It accepts and returns only fields of `kfp-server-api`'s models, and checks a run's parameters
against the uploaded pipeline, as the backend does. It runs nothing: a run fails if its name or its
parameters contain "bad", and otherwise succeeds.
"""

import json
import threading
import uuid
from collections import defaultdict
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as models
import yaml

RESOURCES = {
    "experiments": (models.V2beta1Experiment, "experiments", "experiment_id"),
    "pipelines": (models.V2beta1Pipeline, "pipelines", "pipeline_id"),
    "versions": (models.V2beta1PipelineVersion, "pipeline_versions", "pipeline_version_id"),
    "runs": (models.V2beta1Run, "runs", "run_id"),
    "recurringruns": (models.V2beta1RecurringRun, "recurringRuns", "recurring_run_id"),
}
"""For each resource: its model, the field that holds a list of them, and its id field."""
PARAMETER_TYPES = {
    "STRING": str,
    "NUMBER_INTEGER": int,
    "NUMBER_DOUBLE": int | float,
    "STRUCT": dict,
    "LIST": list,
}


class Api:
    """The server's state. `outages` is how many more requests for a run's state get a 503."""

    def __init__(self):
        self.stored, self.forms, self.tokens = defaultdict(list), {}, set()
        self.outages = 0

    def handle(self, method, path, query, body):
        match method, path:
            case "GET", ["healthz"]:
                return {"multi_user": False}
            case "POST", ["pipelines", "upload_version"]:
                version = {"pipeline_id": query["pipelineid"], "display_name": query["name"]}
                created = self.add("versions", version | {"description": query.get("description")})
                inputs = next(yaml.safe_load_all(body))["root"]["inputDefinitions"]
                self.forms[created["pipeline_version_id"]] = inputs["parameters"]
                return created
            case "POST", [kind]:
                return self.add(kind, json.loads(body))
            case "GET", ["pipelines", pipeline, "versions"]:
                assert query["sort_by"] == "created_at desc"
                return {"pipeline_versions": self.find("versions", pipeline_id=pipeline)[::-1]}
            case "GET", [kind]:
                predicates = json.loads(query.get("filter", "{}")).get("predicates", [])
                matches = self.find(
                    kind, **{rule["key"]: rule["stringValue"] for rule in predicates}
                )
                return {RESOURCES[kind][1]: matches} if matches else {}
            case "GET", ["runs", name]:
                [run] = self.find("runs", run_id=name)
                description = json.dumps([run["display_name"], run["runtime_config"]])
                end = "FAILED" if "bad" in description else "SUCCEEDED"
                run["state"] = "RUNNING" if run["state"] == "PENDING" else end
                return run
            case "DELETE", ["recurringruns", name]:
                self.stored[path[0]].remove(*self.find(path[0], recurring_run_id=name))
                return {}
        raise AssertionError(f"no route {method} {path}")

    def find(self, kind, **fields):
        return [item for item in self.stored[kind] if fields.items() <= item.items()]

    def add(self, kind, fields):
        model, _, key = RESOURCES[kind]
        assert set(fields) <= set(model.attribute_map.values())
        if kind.endswith("runs"):
            self.check_parameters(
                fields["runtime_config"]["parameters"], fields["pipeline_version_reference"]
            )
            if kind == "runs":
                fields["state"] = "PENDING"
        else:
            assert not self.find(kind, display_name=fields["display_name"]), "the name is taken"
        created = fields | {key: str(uuid.uuid4()), "created_at": "2027-01-01T00:00:00Z"}
        self.stored[kind].append(created)
        return created

    def check_parameters(self, parameters, reference):
        form = self.forms[self.find("versions", **reference)[-1]["pipeline_version_id"]]
        assert {name for name in form if not form[name].get("isOptional")} <= set(parameters)
        for name, value in parameters.items():
            assert isinstance(value, PARAMETER_TYPES[form[name]["parameterType"]]), (
                f"the type of {name}"
            )


@contextmanager
def serve():
    """Serve the API on loopback for the length of the block, and yield its state."""
    api = Api()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if (kind := self.headers["Content-Type"] or "").startswith("multipart/"):
                form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
                body = form.get_payload(0).get_payload(decode=True)
            api.tokens.add(self.headers["Authorization"])
            path = url.path.removeprefix("/apis/v2beta1/").split("/")
            try:
                query = dict(parse_qsl(url.query))
                status, answer = 200, api.handle(self.command, path, query, body)
            except (AssertionError, LookupError) as error:
                status, answer = 400, {"message": repr(error)}
            if self.command == "GET" and path[0] == "runs" and api.outages:
                status, answer, api.outages = 503, {}, api.outages - 1
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        api.address = f"http://127.0.0.1:{server.server_port}"
        yield api
        server.shutdown()
