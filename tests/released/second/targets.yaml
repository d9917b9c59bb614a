format: 1
default: nodes
targets:
  nodes:
    arch: x86_64
    # This path is part of each generation's name, so it cannot be relocated. It follows the test.
    install: {usage: /proc/self/cwd/usage}
    slurm: {account: ml, partition: gpu}
  packed-nodes:
    arch: x86_64
    install: {format: squashfs}
  closed-nodes:
    arch: x86_64
    install: {umask: "027", read_only: true}
  future-nodes:
    arch: x86_64
    glibc: "2.99"
  power8:
    arch: ppc64le
    cpu: power8
    glibc: "2.28"
    cuda_driver: "11.4"
    gpus: [p100]
    externals:
      mpi:
        kind: openmpi
        version: "4.1"
        module: openmpi/4.1
        prefix: /srv/sw/openmpi
        env: {OMPI_MCA_btl: ^openib}
        libraries: [libmpi.so.40]
        slurm_mpi: pmix
      cuda: {version: "10.2", prefix: /srv/sw/cuda}
    slurm:
      account: ml
      qos: normal
      partition: gpu
      time: "2:00:00"
      gpu_type: p100
      cpus_per_task: 4
      mem: 16G
      cpus_per_gpu: 8
      mem_per_gpu: 60G
      sbatch: [--exclusive]
    image: {base: "almalinux:8", labels: {site: ours}}
    install: {group: hpcsw, format: squashfs, usage: /srv/usage}
