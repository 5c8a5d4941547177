# What the scripts that run inside the trees share.
cd /exchange

install() {
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# try_example KERNTUNE [OPTION...]: tunes, compiles and runs. The options go to tune and run.
try_example() {
  rm -rf log.db out
  "$1" tune network.onnx --db log.db --no-packs --threads 1 --trials 80 "${@:2}" 2>/dev/null | tail -1
  "$1" compile network.onnx --db log.db --no-packs --threads 1 --require-tuned -o network.ktm
  timeout 60 "$1" run network.ktm --input input=input.npy --output-dir out "${@:2}"
  test -s out/output_0.npy
}

# fails_with WORDS COMMAND...
fails_with() {
  local said
  if said=$("${@:2}" 2>&1) || [[ $said != *"$1"* ]]; then
    echo "error: expected a failure that says '$1', and got: $said" >&2
    return 1
  fi
}
