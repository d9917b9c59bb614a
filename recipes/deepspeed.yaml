description: DeepSpeed on CPUs, with the libaio and compilers that its NVMe offload builds against
arch: x86_64
python: "3.11"
frameworks: {pytorch: 2.5.1}
dependencies:
  - gcc_linux-64 12.*
  - gxx_linux-64 12.*
  - numpy <2
pip:
  - deepspeed==0.16.9
activation:
  libaio: true
checks:
  imports: [deepspeed, ninja]  # The JIT build needs the module, which only PyPI's ninja has.
  commands:
    - >-
      python -c 'from deepspeed.ops.op_builder import AsyncIOBuilder;
      assert AsyncIOBuilder().is_compatible(verbose=True)'
    # DeepSpeed's own check passes CFLAGS and LDFLAGS. Its JIT build does not, so neither does this.
    - >-
      echo 'int main() { io_context_t context = 0; io_queue_init(1, &context); }' |
      "$CXX" -x c++ -include libaio.h - -laio -o aio && ./aio
