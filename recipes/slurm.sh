#!/usr/bin/env bash
# Submits a study to Slurm: `behavior`, then a job array of `participant`, then `group`.
#
#     recipes/slurm.sh BIDS_DIR OUTPUT_DIR [further options of bids_prl]
#
# Set IMAGE to a .sif file to run in Apptainer, and CPUS for each job's cores. sbatch's own variables, such as
# SBATCH_PARTITION, SBATCH_TIMELIMIT and SBATCH_MEM_PER_NODE, override the lines below.
#
#SBATCH --time=2:00:00
#SBATCH --mem=8G
set -euo pipefail

bids=$(realpath "${1:?Give BIDS_DIR and OUTPUT_DIR}")
out=$(realpath -m "${2:?Give BIDS_DIR and OUTPUT_DIR}")
shift 2
people=("$bids"/sub-*/)

if [ -z "${LEVEL:-}" ]; then
    mkdir -p "$out/.logs"
    submit() {
        local level=$1
        shift
        LEVEL=$level sbatch --parsable --job-name "prl-$level" --cpus-per-task "${CPUS:-4}" \
            --output "$out/.logs/$level-%j.log" "$@" | cut -d ';' -f 1
    }
    fit=$(submit behavior "$0" "$bids" "$out" "$@")
    maps=$(submit participant --dependency "afterok:$fit" --kill-on-invalid-dep yes --array "1-${#people[@]}" \
        "$0" "$bids" "$out" "$@")
    # afterany: a person without events fails their own job, and `group` itself names anyone whose maps are missing.
    group=$(submit group --dependency "afterany:$maps" "$0" "$bids" "$out" "$@")
    echo "Submitted jobs $fit, $maps and $group. Their logs go to $out/.logs"
    exit
fi

app=(bids_prl)
[ -z "${IMAGE:-}" ] || app=(apptainer run --cleanenv --bind "$bids:$bids:ro" --bind "$out" "$IMAGE")
[ "$LEVEL" != participant ] || set -- "$@" --participant-label "$(basename "${people[SLURM_ARRAY_TASK_ID - 1]}")"
exec "${app[@]}" "$bids" "$out" "$LEVEL" --nprocs "$SLURM_CPUS_PER_TASK" "$@"
