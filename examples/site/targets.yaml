default: cpu-nodes
targets:
  cpu-nodes:
    arch: x86_64
    glibc: "2.28"
    gpus: []
  gpu-nodes:
    arch: x86_64
    glibc: "2.28"
    cuda_driver: "12.2"
    gpus: [a100]
