# Two real agents with scripted models. To renew the pins: uv pip compile requirements.in
FROM python:3.11-slim

COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --disable-pip-version-check uv \
    && uv pip install --system --system-certs --no-cache --compile-bytecode --requirement /tmp/requirements.txt

WORKDIR /app
COPY *.py ./
USER 65532:65532
