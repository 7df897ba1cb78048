FROM python:3.11-slim

ENV PATH=/opt/restart-loss/bin:$PATH \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PIP_NO_CACHE_DIR=1

# pip compiles bytecode as it installs. With a read-only root, nothing could cache it later.
COPY requirements/runtime.txt /src/requirements.txt
RUN python -m venv /opt/restart-loss \
    && pip install --no-deps -r /src/requirements.txt \
    && python -m compileall -q -x 'test|lib2to3|site-packages' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && install -d -o 65532 -g 65532 /var/lib/restart-loss

COPY pyproject.toml README.md LICENSE /src/
COPY exporter /src/exporter
RUN pip install --no-deps /src

ENV PYTHONUNBUFFERED=1
# The default ledger and SQLite's temporary files land here. A variable would override the settings file's ledger.
WORKDIR /var/lib/restart-loss
VOLUME /var/lib/restart-loss
USER 65532:65532
EXPOSE 10097
ENTRYPOINT ["restart-loss"]
CMD ["run"]
