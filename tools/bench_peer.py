"""FastMCP's `from_openapi` on the benchmark's vendor. It runs in the peers' own environment.

python tools/bench_peer.py BASE_URL [PORT]; with no port, it serves standard input and output.
"""

import importlib
import sys

BODY = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "numResults": {"type": "integer"}},
    "required": ["query"],
}
SEARCH = {
    "operationId": "search",
    "requestBody": {"required": True, "content": {"application/json": {"schema": BODY}}},
    "responses": {"200": {"description": "Results."}},
}
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Bench", "version": "1"},
    "paths": {"/search": {"post": SEARCH}},
}

if __name__ == "__main__":
    fastmcp, httpx = map(importlib.import_module, ("fastmcp", "httpx2"))
    limits = httpx.Limits(max_connections=256, max_keepalive_connections=256)
    client = httpx.AsyncClient(base_url=sys.argv[1], headers={"x-api-key": "key"}, limits=limits)
    server = fastmcp.FastMCP.from_openapi(DOCUMENT, client=client)
    if len(sys.argv) > 2:
        quick = {"json_response": True, "stateless_http": True, "log_level": "error"}
        server.run("http", show_banner=False, port=int(sys.argv[2]), **quick)
    else:
        server.run("stdio", show_banner=False, log_level="error")
