description: JAX from PyPI's wheels, for NVIDIA GPUs and for CPUs
python: "3.12"
cuda: ["12", "13", none]
pip:
  - jax
  - {spec: "jax[cuda12]", when: {cuda: "12"}}
  - {spec: "jax[cuda13]", when: {cuda: "13"}}
