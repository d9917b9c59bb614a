description: >-
  Open-CE 1.9.1's PyTorch and DeepSpeed for POWER, with libaio and gcc.
  nvcc comes from the site's CUDA 11.8.
# Open-CE's cudatoolkit has no nvcc, and DeepSpeed runs it on every GPU node. Users can load the
# site's CUDA module first. Better, declare that as the target's external `cuda`, and extend this
# recipe with `uses: [cuda]`. Until then, the `nvcc` check warns.
opence: "1.9.1"
arch: ppc64le
cuda: "11.8"
frameworks: [pytorch, deepspeed]
dependencies:
  - gcc_linux-ppc64le 11.*
  - gxx_linux-ppc64le 11.*
  - ninja
activation:
  libaio: true
checks:
  commands:
    - >-
      python -c 'from deepspeed.ops.op_builder import AsyncIOBuilder;
      assert AsyncIOBuilder().is_compatible(verbose=True)'
    # DeepSpeed's own check passes CFLAGS and LDFLAGS. Its JIT build does not, so neither does this.
    - >-
      echo 'int main() { io_context_t context = 0; io_queue_init(1, &context); }' |
      "$CXX" -x c++ -include libaio.h - -laio -o aio && ./aio
