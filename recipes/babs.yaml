# For `babs init --container_name bids-prl --processing_level subject`. Replace RAW_URL, FMRIPREP_URL and each /PATH/TO.
# A BABS job sees one person, so the cohort's fit is made beforehand, by the level `behavior`, into /PATH/TO/fit.
input_datasets:
  raw:
    origin_url: RAW_URL
    path_in_babs: inputs/data/raw
    is_zipped: false
  fmriprep:
    origin_url: FMRIPREP_URL
    path_in_babs: inputs/data/fmriprep
    is_zipped: false

imported_files:
  - original_path: /PATH/TO/study.toml
    analysis_path: code/study.toml

bids_app_args:
  $SUBJECT_SELECTION_FLAG: --participant-label
  --derivatives: '"${PWD}/inputs/data/fmriprep"'
  --config: '"${PWD}/code/study.toml"'
  --fit-dir: /fit
  --work-dir: $BABS_TMPDIR
  --nprocs: '"${SLURM_CPUS_PER_TASK}"'

singularity_args:
  - --containall
  - -B /PATH/TO/fit:/fit:ro

all_results_in_one_zip: true
zip_foldernames:
  bids_prl: 0-1-0

cluster_resources:
  interpreting_shell: /bin/bash
  hard_memory_limit: 4G
  number_of_cpus: "2"
  hard_runtime_limit: "1:00:00"

# Whatever puts datalad, git-annex, singularity and 7z on a job's PATH.
script_preamble: ""
job_compute_space: /PATH/TO/scratch
