#!/usr/bin/env bash
# Tunes a model on a Slurm cluster. Each task of a job array tunes one shard of the workloads into a
# log of its own, and a last job merges those logs into LOG.
#
#   tune_on_slurm.sh MODEL LOG SHARDS [TUNE_OPTION...]
#
# The nodes must be of one kind, have kerntune on PATH and share this folder. Choose them with
# sbatch's own variables, such as SBATCH_PARTITION.
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 MODEL LOG SHARDS [TUNE_OPTION...]" >&2
  exit 2
fi
model=$1 log=$2 shards=$3
parts=$(mktemp -d "$log.shards.XXXXXX")

# A task has its node to itself: other work would spoil its times.
array=$(
  sbatch --parsable --array="0-$((shards - 1))" --exclusive --job-name=kerntune \
    --output="${parts//%/%%}/%a.out" /dev/stdin "$parts" "$shards" "$model" "${@:4}" <<'END'
#!/usr/bin/env bash
kerntune tune --db "$1/$SLURM_ARRAY_TASK_ID.db" --shard "$SLURM_ARRAY_TASK_ID/$2" "${@:3}"
END
)

# After any ending, since a task that ran out of time has still saved its trials.
sbatch --wait --dependency="afterany:${array%%;*}" --job-name=kerntune-merge \
  --output="${parts//%/%%}/merge.out" /dev/stdin "$parts" "$log" <<'END'
#!/usr/bin/env bash
kerntune db merge "$1"/*.db --db "$2"
END
cat "$parts/merge.out"
echo "Each task's log and output are in $parts"
