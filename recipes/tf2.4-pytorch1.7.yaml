description: The frameworks of Open-CE 1.2.2's generation from conda-forge, on x86 CPUs
arch: x86_64
python: "3.8"
frameworks: {tensorflow: "2.4", pytorch: 1.7.1}
dependencies:
  - numpy 1.19.*  # With a newer one, TensorFlow 2.4 installs and then fails to import.
checks:
  commands:
    - python -c 'import tensorflow as tf; assert float(tf.reduce_sum(tf.ones((3, 3)) @ tf.ones((3, 3)))) == 27'
    # No backward pass: PyTorch 1.7.1 can hang when a process exits right after its first one.
    - python -c 'import torch; assert (torch.ones(3, 3) @ torch.ones(3, 3)).sum() == 27'
