"""A stand-in for Kili, which answers the three GraphQL calls that labelmend makes."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Project:
    """The server's state, which tests set up and inspect."""

    url: str = ""
    key: str = "not-a-real-key"
    assets: dict = field(default_factory=dict)
    """The external id of each asset, by its id."""
    finished: set = field(default_factory=set)
    """The assets that decline a priority until they are sent to review."""
    failing: list = field(default_factory=list)
    """An asset's write fails once for each time that it is listed."""
    overloaded: int = 0
    """How many more requests are refused with the status 429."""
    priorities: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)

    def answer(self, query, variables):
        where = variables["where"]
        if "countAssets" in query:
            return len(self.assets)
        if "assets(where" in query:
            listed = [{"id": asset, "externalId": name} for asset, name in self.assets.items()]
            return listed[variables["skip"] :][: variables["first"]]
        assert len(where["idIn"]) <= 100
        outcome = {"succeeded": [], "declined": [], "failed": []}
        for asset in where["idIn"]:
            result = "succeeded"
            if "addAssetsToReview" in query:
                self.finished.discard(asset)
            elif asset in self.finished:
                result = "declined"
            elif asset in self.failing:
                self.failing.remove(asset)
                result = "failed"
            else:
                self.priorities[asset] = variables["priority"]
            details = {"details": "busy"} if result == "failed" else {}
            outcome[result].append({"assetId": asset, "externalId": self.assets[asset]} | details)
        return outcome


@contextmanager
def serve():
    """Serve one project on loopback for the length of the block, and yield it."""
    project = Project()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = 200, {}
            if self.headers["Authorization"] != f"X-API-Key: {project.key}":
                status = 401
            elif project.overloaded:
                status, project.overloaded = 429, project.overloaded - 1
            else:
                project.calls.append(call)
                body = {"data": {"data": project.answer(call["query"], call["variables"])}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        project.url = f"http://127.0.0.1:{server.server_port}/graphql"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield project
        server.shutdown()
