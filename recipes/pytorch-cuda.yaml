description: PyTorch with CUDA from conda-forge, for the x86-a100 and x86-p100 targets
arch: x86_64
python: "3.11"
cuda: "12.6"
frameworks: {pytorch: 2.5.1}
checks:
  commands:
    - python -c 'import torch; assert torch.version.cuda, "this PyTorch has no CUDA"'
