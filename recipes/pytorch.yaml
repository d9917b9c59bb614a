description: PyTorch from its own wheels, for NVIDIA, AMD and Intel GPUs and for CPUs
python: "3.12"
cuda: ["12.8", "12.6", none]  # A P100 needs 12.6.
rocm: "6.4"
xpu: true
indexes: {torch: pytorch}
pip: [torch, torchvision, numpy]
