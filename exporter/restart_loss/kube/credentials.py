"""Finds the API server's address and credentials, in a kubeconfig or the pod's service account."""

import math
import os
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from urllib3.util import Url, parse_url

from restart_loss.errors import UserError
from restart_loss.kube.credential_plugin import run_plugin
from restart_loss.kube.kubeconfig import Fields, files_in, read_context
from restart_loss.kube.kubeconfig_user import authorization_of, tls_context, tls_of
from restart_loss.kube.proxy import proxy_to

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Credentials:
    server: Url
    namespace: str
    tls: ssl.SSLContext  # One for all connections: each context keeps its own copy of the certificates.
    tls_name: str | None = None
    proxy: Url | None = None
    impersonation: Sequence[tuple[str, str]] = ()  # Headers.

    def authorization(self) -> str | None:
        """The Authorization header's value for the next request. Raises UserError if it cannot be renewed."""
        raise NotImplementedError

    def renew(self) -> None:
        """Reloads the credentials after the server has answered 401."""

    def urllib3_tls_options(self) -> dict[str, Any]:
        return {"ssl_context": self.tls, "cert_reqs": self.tls.verify_mode, "server_hostname": self.tls_name}


class ServiceAccount(Credentials):
    def __init__(self, host: str, port: str, folder: Path) -> None:
        self.server = parse_url(f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}")
        self._token_file = folder / "token"
        try:
            self._token = self._token_file.read_text().strip()
            self.namespace = (folder / "namespace").read_text().strip()
            self.tls = tls_context(str(folder / "ca.crt"))
        except OSError as error:
            raise UserError(
                f"Cannot read the service account in {folder} ({error.strerror}): "
                "mount its token, ca.crt and namespace in this container, or set KUBECONFIG."
            ) from None

    def authorization(self) -> str:
        # The kubelet replaces the file well before the token expires. Requests are rare, so each one reads it.
        with suppress(OSError):
            self._token = self._token_file.read_text().strip() or self._token
        return f"Bearer {self._token}"


class Kubeconfig(Credentials):
    def __init__(self, paths: str, context: str | None) -> None:
        self._paths, self._context = paths, context
        self._lock = threading.Lock()
        self._expires_at = math.inf
        self._load()

    def authorization(self) -> str | None:
        with self._lock:  # This may run a credential plugin, which one thread should do for all.
            if time.time() >= self._expires_at:
                self._load()
            return self._authorization()

    def renew(self) -> None:
        with self._lock:
            self._load()

    def _load(self) -> None:
        try:
            context = read_context(self._paths, self._context)
            user, expires_at = _credentials_of(context.user, context.cluster)
            authorization, impersonation = authorization_of(user), context.impersonation()
            server = parse_url(context.cluster["server"].rstrip("/"))
            tls = tls_of(context.cluster, user) if server.scheme == "https" else tls_context(verify=False)
            proxy = proxy_to(server, context.cluster.get("proxy-url"))
        except UserError:
            raise
        except Exception as error:
            # A parser's message would quote the file, keys and all.
            cause = str(error) if isinstance(error, OSError) else "it is malformed"
            raise UserError(
                f"Cannot use the kubeconfig {self._paths} ({' '.join(cause.split())[:200]}): "
                "check it with `kubectl config view`."
            ) from None
        if server.scheme not in ("http", "https") or not server.host:
            raise UserError(f"The server of context {context.name!r} is not a URL: give it as https://HOST:PORT.")
        self._authorization, self._context, self._expires_at = authorization, context.name, expires_at
        self.server, self.tls, self.tls_name = server, tls, context.cluster.get("tls-server-name")
        self.namespace = context.namespace
        self.proxy, self.impersonation = proxy, impersonation


def find_credentials(context: str | None) -> Credentials:
    """As kubectl does: a kubeconfig if there is one, or else the pod's service account."""
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if files_in(paths):
        return Kubeconfig(paths, context)
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and not context:
        return ServiceAccount(host, os.environ.get("KUBERNETES_SERVICE_PORT") or "443", SERVICE_ACCOUNT)
    raise UserError(f"Found no cluster, as there is no kubeconfig at {paths}: set KUBECONFIG, or run in a pod.")


def _credentials_of(user: Fields, cluster: Fields) -> tuple[Fields, float]:
    """The user's fields with a plugin's answer in place of the plugin, and when that answer expires."""
    plugin, user = user.get("exec"), {key: value for key, value in user.items() if key != "exec"}
    if "tokenFile" in user and Path(user["tokenFile"]).is_file():
        user.pop("token", None)  # As with kubectl, the file wins.
    if not plugin or user.keys() & {"token", "tokenFile"}:
        return user, math.inf
    issued = run_plugin(plugin, cluster)
    expiry = issued.expiration_timestamp
    return user | issued.as_user(), expiry.timestamp() if expiry else math.inf
