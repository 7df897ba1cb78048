"""Turns a kubeconfig's user and cluster into an Authorization header and a TLS context.

The `kubernetes` package takes about 20 MiB, so it is imported only for an `auth-provider`, whose tokens it refreshes.
"""

import ssl
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from restart_loss.errors import UserError
from restart_loss.kube.kubeconfig import Fields
from restart_loss.kube.one_line import one_line


def authorization_of(user: Fields) -> Callable[[], str | None]:
    """Returns a function that gives the header's value."""
    if "auth-provider" in user:
        return _from_provider(user)
    value = None
    if token := user.get("token") or ("tokenFile" in user and Path(user["tokenFile"]).read_text()):
        value = f"Bearer {token}".strip()
    elif "username" in user and "password" in user:
        value = "Basic " + b64encode(f"{user['username']}:{user['password']}".encode()).decode()
    return lambda: value


def tls_of(cluster: Fields, user: Fields) -> ssl.SSLContext:
    with ExitStack() as temporary_files:

        def file_of(fields: Fields, name: str) -> str | None:
            """The `ssl` module reads keys only from files."""
            if data := fields.get(f"{name}-data"):
                file = temporary_files.enter_context(NamedTemporaryFile(buffering=0))
                file.write(b64decode(data))
                return file.name
            if (path := fields.get(name)) and not Path(path).is_file():
                raise FileNotFoundError(f"File does not exist: {path}")
            return path

        context = tls_context(file_of(cluster, "certificate-authority"), not cluster.get("insecure-skip-tls-verify"))
        if certificate := file_of(user, "client-certificate"):
            context.load_cert_chain(certificate, file_of(user, "client-key"))
        return context


def tls_context(authority: str | None = None, verify: bool = True) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(authority)
    else:
        context.load_default_certs()
    return context


def _from_provider(user: Fields) -> Callable[[], str | None]:
    from kubernetes import client, config

    configuration = client.Configuration()
    alone = {
        "clusters": [{"name": "it", "cluster": {"server": "unused"}}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    try:
        config.load_kube_config_from_dict(alone, "it", configuration, False)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        raise UserError(one_line(f"The kubeconfig's auth-provider gave no token ({error}): log in again.")) from None

    def authorization() -> str | None:
        try:
            # The key's name depends on the version of the `kubernetes` package.
            key = "BearerToken" if "BearerToken" in configuration.api_key else "authorization"
            value: str | None = configuration.get_api_key_with_prefix(key)
        except Exception:  # The token could not be refreshed. The server's 401 then tells the user what to do.
            return None
        return value.strip() if value else None

    return authorization
