import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rootlast_worker import storage
from rootlast_worker.errors import StorageError


class ForbiddenHandler(BaseHTTPRequestHandler):
    """Responds 403 to each upload, naming the permission that is the bucket's name."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        permission = self.path.split("/b/")[1].split("/")[0]
        message = f"worker does not have storage.objects.{permission} access to the object."
        self.send_response(403)
        self.end_headers()
        self.wfile.write(json.dumps({"error": {"code": 403, "message": message}}).encode())


def test_missing_delete_permission_means_exists_and_other_403s_raise(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), ForbiddenHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "test")
        try:
            storage.create_object("gs://delete/receipt.json", b"{}")
            with pytest.raises(StorageError, match="Could not write gs://create/a: access denied"):
                storage.create_object("gs://create/a", b"{}")
        finally:
            storage._get_bucket_store.cache_clear()
            server.shutdown()
