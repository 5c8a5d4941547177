# A real sshd and a real one-node Slurm, on a network that has only loopback.
source /exchange/common.sh
ip link set lo up
# The resolver gives no IPv4 address unless an interface has one besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

mkdir -p /run/sshd /root/.ssh
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
echo "localhost $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/root/.ssh/known_hosts
/usr/sbin/sshd -o ListenAddress=127.0.0.1
until ssh -o BatchMode=yes localhost true; do sleep 0.2 && ((SECONDS < 30)); done
try_example kerntune --runner 'ssh localhost kerntune-worker'
kill "$(cat /run/sshd.pid)"

node=$(hostname -s)
cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmdLogFile=/exchange/slurmd.log
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=all Nodes=ALL Default=YES
END
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
mkdir -p /run/munge && chown munge /run/munge
runuser -u munge munged
slurmctld
slurmd
until [[ $(sinfo -h -o %t) == idle ]]; do
  sleep 0.5
  ((SECONDS < 90)) || { cat slurmd.log && false; }
done
timeout 300 ./tune_on_slurm.sh network.onnx 'the pool.db' 3 --threads 1 --trials 30 --no-packs
kerntune compile network.onnx --db 'the pool.db' --no-packs --threads 1 --require-tuned -o pool.ktm
try_example kerntune --runner 'srun --unbuffered kerntune-worker'
deadline=$((SECONDS + 20))
until [[ -z $(squeue -h) ]]; do sleep 0.5 && ((SECONDS < deadline)); done # No node is kept.
scontrol shutdown
munged --stop
