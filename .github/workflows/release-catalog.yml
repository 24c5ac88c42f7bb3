name: Release the catalog

on:
  push:
    tags: ["catalog-v*"]

permissions:
  contents: read

concurrency: release-catalog

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  release:
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.11"
      - run: python3 -m pip install -q uv==0.14.0
      - run: uv run python tools/release_catalog.py "$GITHUB_REF_NAME"
        env:
          GH_TOKEN: ${{ github.token }}
          CATALOG_TRIGGER_URL: ${{ secrets.CATALOG_TRIGGER_URL }}
          CATALOG_TRIGGER_TOKEN: ${{ secrets.CATALOG_TRIGGER_TOKEN }}
