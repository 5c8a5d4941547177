# The Debian packages bring all that they need, and the runtime brings no LLVM.
source /exchange/common.sh

install ./kerntune-runtime_*.deb
kerntune-worker --help >/dev/null
test -z "$(dpkg-query -W | grep -i llvm)"
install ./kerntune-tools_*.deb
try_example kerntune
kerntune compile network.onnx --target rk3399 -o board.ktm 2>/dev/null
test -e /usr/share/man/man1/kerntune.1
install iproute2 openssh-client openssh-server munge slurmctld slurmd slurm-client
