# The context is requirements/, so that the server has the same MCP SDK as the test's client.
FROM python:3.11-slim

COPY dev.txt /tmp/constraints.txt
RUN pip install --no-cache-dir --disable-pip-version-check --constraint /tmp/constraints.txt mcp

USER 65532:65532
