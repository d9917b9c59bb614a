description: IBM Watson Machine Learning Community Edition 1.7.0
end_of_life: >-
  IBM archived it in November 2020, and supported it on RHEL 7.6 and 7.7 with driver 440 only.
  Open-CE is its successor.
arch: [ppc64le, x86_64]
python: ["3.7", "3.6"]
cuda: "10.2"
channels: [wmlce, defaults]
frameworks: {tensorflow: "2.1", pytorch: 1.3.1, horovod: "0.19"}
dependencies:
  - powerai-release 1.7.0.*
checks:
  commands:
    - python -c 'import tensorflow as tf; assert tf.test.is_built_with_cuda()'
    - python -c 'import torch; assert torch.version.cuda'
