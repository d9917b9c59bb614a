description: PyTorch and Horovod on CPUs, with libaio and oneAPI's TBB, all from conda-forge
arch: x86_64
python: "3.9"
frameworks: {pytorch: 2.1.0, horovod: 0.28.1}
dependencies:
  - numpy <2  # PyTorch 2.1 was built against numpy 1.
activation:
  libaio: true
  oneapi: {components: [tbb], root: conda}
checks:
  imports: [horovod.torch]
  commands:
    - >-
      mpirun -n 2 python -c 'import horovod.torch as hvd, torch; hvd.init();
      total = hvd.allreduce(torch.tensor([hvd.rank() + 1.0]), op=hvd.Sum).item();
      assert (hvd.size(), total) == (2, 3.0), (hvd.size(), total)'
    - test -f "$TBBROOT/include/oneapi/tbb.h"
