# Typical nodes. `envbuild probe` prints the entry for one of yours.
format: 1
targets:
  power9-v100:
    arch: ppc64le
    cpu: power9
    glibc: "2.28"
    cuda_driver: "12.2"
    gpus: [v100]
    scratch: /local/${SLURM_JOB_ID}
  power9-v100-rhel7:
    arch: ppc64le
    cpu: power9
    glibc: "2.17"
    cuda_driver: "10.2"
    gpus: [v100]
    scratch: /local/${SLURM_JOB_ID}
  x86-a100:
    arch: x86_64
    cpu: haswell
    glibc: "2.28"
    cuda_driver: "12.6"
    gpus: [a100]
    scratch: /local/${SLURM_JOB_ID}
  x86-p100:
    arch: x86_64
    cpu: broadwell
    glibc: "2.28"
    cuda_driver: "12.6"
    gpus: [p100]
    scratch: /local/${SLURM_JOB_ID}
  x86-h100:
    arch: x86_64
    cpu: icelake-server
    glibc: "2.34"
    cuda_driver: "12.8"
    gpus: [h100]
    scratch: /local/${SLURM_JOB_ID}
  grace-gh200:
    arch: aarch64
    cpu: neoverse-v2
    glibc: "2.34"
    page_size: 65536
    cuda_driver: "12.8"
    gpus: [gh200]
    scratch: /local/${SLURM_JOB_ID}
  amd-mi250x:
    arch: x86_64
    cpu: znver3
    glibc: "2.31"
    gpus: [mi250x]
    scratch: /local/${SLURM_JOB_ID}
  amd-mi300:
    arch: x86_64
    cpu: znver4
    glibc: "2.34"
    gpus: [mi300x]
    scratch: /local/${SLURM_JOB_ID}
  intel-max:
    arch: x86_64
    cpu: icelake-server
    glibc: "2.31"
    gpus: [max1550]
    oneapi_root: /opt/intel/oneapi
    scratch: /local/${SLURM_JOB_ID}
