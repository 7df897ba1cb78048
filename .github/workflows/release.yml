# Publishes the image and the chart for a tag such as v0.1.0. See "Releasing" in CONTRIBUTING.md.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm # .ci/run installs Debian's packages.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: azure/setup-helm@v4
      - uses: azure/setup-kubectl@v4
      - name: Compare the tag with the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      # It installs the programs that the tests need, and a test fails instead of skipping when one is missing.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run --no-cluster

  publish:
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in
        env:
          LOGIN: ${{ vars.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY to HOST/PATH}"
          docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
      - name: Push the image
        run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64 --sbom true --provenance true
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --tag "$REGISTRY/restart-loss:${GITHUB_REF_NAME#v}" .
      - name: Package the chart and the plain manifests, with that image
        run: |
          sed -i "s|^  repository: restart-loss$|  repository: $REGISTRY/restart-loss|" k8s/chart/values.yaml
          helm package k8s/chart --destination dist
          kubectl kustomize k8s/standalone |
            sed "s|image: restart-loss:|image: $REGISTRY/restart-loss:|" >dist/standalone.yaml
      - name: Publish them
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm push dist/restart-loss-*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
