"""Settings for the webhook."""

import base64
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from restart_loss.config.section import Section

SHORTEST_KEY = 24


class WebhookSettings(Section):
    url: SecretStr = Field(description="Where each verdict is posted.")
    secret: SecretStr = Field(description="Signs each request: `whsec_` and 24 or more random bytes in base64.")

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        try:
            parts = urlsplit(text)
            usable = text.startswith(("http://", "https://")) and parts.hostname and parts.port != 0
            (parts.hostname or "").encode("idna")
        except ValueError:  # Its text may quote the URL.
            usable = False
        if not (usable and text.isascii() and text.isprintable() and " " not in text):
            raise ValueError("write it as https://HOST/PATH, with special characters percent-encoded")
        return SecretStr(text)

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr) -> SecretStr:
        if len(signing_key(secret)) < SHORTEST_KEY:
            raise ValueError(
                "it must be 24 or more random bytes in base64: make one with `echo whsec_$(openssl rand -base64 32)`"
            )
        return secret


def signing_key(secret: SecretStr) -> bytes:
    """Empty if it is not in the form that Standard Webhooks libraries take."""
    encoded = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""
