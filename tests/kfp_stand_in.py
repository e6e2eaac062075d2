"""A stand-in for the Kubeflow Pipelines API, of which no server is packaged.

It takes and gives only fields of `kfp-server-api`'s models, and checks a run's parameters against
the uploaded pipeline, as the backend does.
It runs nothing: a run fails if its name or its data says "bad".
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

KINDS = {
    "experiments": (models.V2beta1Experiment, "experiments", "experiment_id"),
    "pipelines": (models.V2beta1Pipeline, "pipelines", "pipeline_id"),
    "versions": (models.V2beta1PipelineVersion, "pipeline_versions", "pipeline_version_id"),
    "runs": (models.V2beta1Run, "runs", "run_id"),
    "recurringruns": (models.V2beta1RecurringRun, "recurringRuns", "recurring_run_id"),
}
TYPES = {
    "STRING": str,
    "NUMBER_INTEGER": int,
    "NUMBER_DOUBLE": int | float,
    "STRUCT": dict,
    "LIST": list,
}


class Api:
    def __init__(self):
        self.stored, self.forms, self.tokens = defaultdict(list), {}, set()
        self.outages = 0

    def answer(self, method, path, query, body):
        match method, path:
            case "GET", ["healthz"]:
                return {"multi_user": False}
            case "POST", ["pipelines", "upload_version"]:
                own = {"pipeline_id": query["pipelineid"], "display_name": query["name"]}
                made = self.add("versions", own | {"description": query.get("description")})
                inputs = next(yaml.safe_load_all(body))["root"]["inputDefinitions"]
                self.forms[made["pipeline_version_id"]] = inputs["parameters"]
                return made
            case "POST", [kind]:
                return self.add(kind, json.loads(body))
            case "GET", ["pipelines", pipeline, "versions"]:
                assert query["sort_by"] == "created_at desc"
                return {"pipeline_versions": self.having("versions", pipeline_id=pipeline)[::-1]}
            case "GET", [kind]:
                wanted = json.loads(query.get("filter", "{}")).get("predicates", [])
                found = self.having(kind, **{p["key"]: p["stringValue"] for p in wanted})
                return {KINDS[kind][1]: found} if found else {}
            case "GET", ["runs", name]:
                [run] = self.having("runs", run_id=name)
                said = json.dumps([run["display_name"], run["runtime_config"]])
                end = "FAILED" if "bad" in said else "SUCCEEDED"
                run["state"] = "RUNNING" if run["state"] == "PENDING" else end
                return run
            case "DELETE", ["recurringruns", name]:
                self.stored[path[0]].remove(*self.having(path[0], recurring_run_id=name))
                return {}
        raise AssertionError(f"no route {method} {path}")

    def having(self, kind, **fields):
        return [one for one in self.stored[kind] if fields.items() <= one.items()]

    def add(self, kind, fields):
        model, _, key = KINDS[kind]
        assert set(fields) <= set(model.attribute_map.values())
        if kind.endswith("runs"):
            self.check(fields["runtime_config"]["parameters"], fields["pipeline_version_reference"])
            fields |= {"state": "PENDING"} if kind == "runs" else {}
        else:
            assert not self.having(kind, display_name=fields["display_name"]), "the name is taken"
        made = fields | {key: str(uuid.uuid4()), "created_at": "2027-01-01T00:00:00Z"}
        self.stored[kind].append(made)
        return made

    def check(self, given, reference):
        form = self.forms[self.having("versions", **reference)[-1]["pipeline_version_id"]]
        assert {name for name in form if not form[name].get("isOptional")} <= set(given)
        for name, value in given.items():
            assert isinstance(value, TYPES[form[name]["parameterType"]]), f"the type of {name}"


@contextmanager
def serve():
    api = Api()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, body = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
            )
            if (kind := self.headers["Content-Type"] or "").startswith("multipart/"):
                form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
                body = form.get_payload(0).get_payload(decode=True)
            api.tokens.add(self.headers["Authorization"])
            path = url.path.removeprefix("/apis/v2beta1/").split("/")
            try:
                status, answer = (
                    200,
                    api.answer(self.command, path, dict(parse_qsl(url.query)), body),
                )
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
