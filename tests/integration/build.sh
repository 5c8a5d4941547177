# From a checkout: the demo, the Debian packages, and pip from a path and from a git URL.
source /exchange/common.sh

/checkout/dev demo >demo.log 2>&1 || { tail -30 demo.log && false; }
tail -2 demo.log
echo "./dev demo took $SECONDS s"
cp /checkout/build/demo/{network.onnx,input.npy} .

install file
(cd /checkout/build && cpack -B /exchange >/dev/null)

for name in wheel git board; do python3 -m venv $name; done
wheel/bin/pip wheel --quiet --no-deps /checkout
wheel/bin/pip install --quiet kerntune-*.whl
git/bin/pip install --quiet git+file:///checkout
board/bin/pip install --quiet /checkout --config-settings=cmake.define.KT_RUNTIME_ONLY=ON
rm -rf /checkout

for name in wheel git; do
  try_example $name/bin/kerntune
  $name/bin/python -c "
import kerntune
kerntune.tune('network.onnx', trials=4, db='python.db')
kerntune.compile('network.onnx', 'board.ktm', target='rk3399')" 2>/dev/null
done

apt-get purge -qq -y libllvm19 >/dev/null
fails_with KT_RUNTIME_ONLY board/bin/kerntune --version
board/bin/python -c "
import kerntune, numpy
(y,) = kerntune.load('network.ktm').run({'input': numpy.load('input.npy')}).values()
assert (y == numpy.load('out/output_0.npy')).all()"
