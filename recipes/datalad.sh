#!/usr/bin/env bash
# Makes a DataLad dataset that holds a study's inputs, the image and the results, and records how they were made.
#
#     recipes/datalad.sh NEW_FOLDER RAW_URL FMRIPREP_URL IMAGE.sif STUDY.toml
set -euo pipefail
[ $# = 5 ] || { sed -n 4p "$0"; exit 64; }
image=$(realpath "$4")
study=$(realpath "$5")

datalad create -c text2git "$1"
datalad clone --dataset "$1" "$2" "$1/sourcedata/raw"
datalad clone --dataset "$1" "$3" "$1/sourcedata/fmriprep"
cd "$1"
cp "$study" study.toml
datalad save --message "Describe the study" study.toml
# shellcheck disable=SC2016  # $PWD is for the shell that runs the container
datalad containers-add bids-prl --url "$image" --call-fmt 'apptainer run --cleanenv --bind "$PWD" {img} {cmd}'

# Only what is read gets fetched: tables and sidecars, and fMRIPrep's images in the one space.
space=${SPACE:-MNI152NLin2009cAsym}
inputs=(--input study.toml)
for pattern in 'raw/*.tsv' 'raw/*.json' 'raw/sub-*/**/*.tsv' 'raw/sub-*/**/func/*.json' 'fmriprep/*.json' \
    'fmriprep/sub-*/**/func/*confounds*.tsv' "fmriprep/sub-*/**/func/*_space-${space}_*"; do
    inputs+=(--input "sourcedata/$pattern")
done
datalad containers-run --container-name bids-prl --message "Run bids_prl" "${inputs[@]}" --output results -- \
    sourcedata/raw results all --derivatives sourcedata/fmriprep --space "$space" --config study.toml
