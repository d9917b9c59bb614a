format: 1
targets:
  gpu-nodes:
    arch: x86_64
    cpu: broadwell
    glibc: "2.28"
    cuda_driver: "12.2"
    gpus: [v100, "6.0"]
    scratch: /local/${SLURM_JOB_ID}
    oneapi_root: /srv/intel/oneapi
    install: {group: hpcsw, umask: "027", read_only: true}
  cpu-nodes:
    arch: ppc64le
    gpus: []
