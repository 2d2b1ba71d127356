"""As much of an LSP client as it takes to ask about one document."""

import json
import queue
import threading
from itertools import count
from subprocess import PIPE, Popen

# The schema store is on the internet, and the tests' schemas are beside their files.
SETTINGS = {
    "yaml": {"validate": True, "hover": True, "completion": True, "schemaStore": {"enable": False}}
}


class LanguageServer:
    def __init__(self, command, folder):
        self.process = Popen([command, "--stdio"], stdin=PIPE, stdout=PIPE)
        self.folder, self.numbers, self.inbox = folder, count(1), queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        capabilities = {"workspace": {"configuration": True}}
        self.ask("initialize", processId=None, rootUri=folder.as_uri(), capabilities=capabilities)
        self._send(method="initialized", params={})

    def close(self):
        self.process.kill()
        self.process.wait()

    def open(self, text):
        """The document's address, and the marks on it."""
        uri = (self.folder / f"shapes{next(self.numbers)}.yaml").as_uri()
        document = {"uri": uri, "languageId": "yaml", "version": 1, "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": document})
        published = self._wait(
            lambda m: (
                m.get("method", "").endswith("publishDiagnostics") and m["params"]["uri"] == uri
            )
        )
        return uri, published["params"]["diagnostics"]

    def at_cursor(self, method, text):
        """The answer for the place that `|` marks."""
        lines = text[: text.index("|")].split("\n")
        uri, _ = self.open(text.replace("|", ""))
        position = {"line": len(lines) - 1, "character": len(lines[-1])}
        return self.ask(f"textDocument/{method}", textDocument={"uri": uri}, position=position)

    def ask(self, method, **params):
        number = next(self.numbers)
        self._send(id=number, method=method, params=params)
        return self._wait(lambda m: m.get("id") == number and "method" not in m)["result"]

    def _wait(self, wanted):
        while not wanted(message := self.inbox.get(timeout=60)):
            if "id" in message and "method" in message:
                items = (message.get("params") or {}).get("items")
                answer = items and [SETTINGS.get(item["section"], {}) for item in items]
                self._send(id=message["id"], result=answer)
        return message

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _listen(self):
        while header := self.process.stdout.readline():
            while self.process.stdout.readline().strip():
                pass
            self.inbox.put(json.loads(self.process.stdout.read(int(header.split(b":")[1]))))
