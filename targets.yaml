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
  intel-max:
    arch: x86_64
    cpu: icelake-server
    glibc: "2.31"
    gpus: []
    oneapi_root: /opt/intel/oneapi
    scratch: /local/${SLURM_JOB_ID}
