#!/usr/bin/env bash
# Builds the Dockerfile into FOLDER/bids_prl.sif where there is neither a Docker engine nor an image registry.
# It needs root, debootstrap, buildah and apptainer. A fresh Debian stands in for the base, and TemplateFlow is skipped.
set -euo pipefail
folder=$(realpath "$1")
cd "$(dirname "$0")/.."
store=$(mktemp -d "$folder/store.XXXXXX")
trap 'rm -rf "$store"' EXIT
buildah() { command buildah --storage-driver vfs --root "$store/root" --runroot "$store/run" "$@"; }

[ -d "$folder/debian" ] || {
    debootstrap --variant=minbase --include=ca-certificates bookworm "$store/debian"
    mv "$store/debian" "$folder/debian"
}
base=$(buildah from scratch)
buildah add --quiet "$base" "$folder/debian" /
# The build trusts the certificates that this machine does, as it may sit behind a proxy.
buildah add --quiet "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
buildah config --env SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt "$base"
buildah commit --quiet --rm "$base" stand-in

buildah build --pull-never --isolation chroot --build-arg BASE=localhost/stand-in --build-arg TEMPLATES= --tag bids_prl .
buildah push bids_prl "docker-archive:$store/bids_prl.tar:bids_prl:latest"
APPTAINER_TMPDIR=$store apptainer build --force --disable-cache "$folder/bids_prl.sif" "docker-archive:$store/bids_prl.tar"
