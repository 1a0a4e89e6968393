name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: make image
      - name: Run the demo read-only, as another user, without a network
        run: |
          mkdir demo
          docker run --rm --read-only --network none --user "$(id -u)" --volume "$PWD/demo:/demo" \
            --entrypoint bids_prl_demo bids_prl /demo
