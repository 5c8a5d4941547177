# A team's log on a read-only file system, and a disk that fills up.
source /exchange/common.sh

mkdir team small
mount -t tmpfs tmpfs team
cp log.db team
mount -o remount,ro team
kerntune compile network.onnx --db mine.db --db team/log.db --no-packs --threads 1 \
  --require-tuned -o network.ktm
fails_with read-only kerntune tune network.onnx --db team/log.db

mount -t tmpfs -o size=160k tmpfs small
said=$(kerntune tune network.onnx --db small/log.db --no-packs --preset thorough 2>&1) && false
grep 'error: .*the disk is full' <<<"$said"
reported=$(grep -oP '\d+(?= trials)' <<<"$said" | tail -1)
kerntune db check --db small/log.db
saved=$(kerntune db export --db small/log.db -o /dev/stdout | grep -c '"confirmed":false')
echo "$reported trials were reported, and $saved are saved"
((saved >= reported && reported > 0))
fails_with 'No space left' kerntune compile network.onnx -o small/network.ktm
test "$(ls -A small)" = log.db
umount team small
