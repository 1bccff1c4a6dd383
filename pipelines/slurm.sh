#!/usr/bin/env bash
# Run a pipeline on a SLURM cluster, with one Dask worker for each task:
#   sbatch pipelines/slurm.sh PIPELINE INPUT OUT
# If the job is stopped, submit it again and it goes on from there.
# Whoever can reach the scheduler can run code as you, so the nodes' network must be trusted.
# On GPU nodes, add --gpus-per-task=1.
#SBATCH --job-name=ctqfm
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
set -euo pipefail

address="tcp://$SLURMD_NODENAME:${CTQFM_PORT:-8786}"
trap 'jobs -p | xargs -r kill' EXIT

dask scheduler --host "$address" --no-dashboard --dashboard-address 127.0.0.1:0 &
# Some releases of SLURM do not pass the job's --cpus-per-task on to srun.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dask worker "$address" --nthreads "$SLURM_CPUS_PER_TASK" \
  --no-dashboard --dashboard-address 127.0.0.1:0 &
ctqfm run "$1" "$2" -o "$3" --scheduler "$address"
