description: Intel's BERT Large training on Max GPUs, with IPEX XPU. It needs oneAPI 2023.1.
arch: x86_64
python: "3.9"
xpu: true
pip:
  - --find-links https://developer.intel.com/ipex-whl-stable-xpu
  - torch==1.13.0a0+git6c9b55e
  - torchvision==0.14.1a0
  - intel_extension_for_pytorch==1.13.120+xpu
  - oneccl_bind_pt==1.13.200+gpu
  - batchgenerators>=0.20.0
  - scipy==1.6.2
  - medpy
  - pandas
  - SimpleITK
  - scikit-learn  # Intel's list says sklearn, which no longer installs.
  - tensorboard
activation:
  oneapi:
    components: [compiler, mkl, tbb, mpi, ccl]
    version: "2023.1"
  env:
    DATASET_DIR: ${DATASET_DIR:?where the BERT data set lies, on scratch storage}
    PROCESSED_DATASET_DIR: ${PROCESSED_DATASET_DIR:-${DATASET_DIR:?the processed data goes there}/processed}
    OUTPUT_DIR: ${OUTPUT_DIR:-${DATASET_DIR:?the results go there}/output}
    Tile: ${Tile:-2}
checks:
  imports: [torch, intel_extension_for_pytorch, oneccl_bindings_for_pytorch, SimpleITK, sklearn]
  commands:
    - python -c 'import torch, intel_extension_for_pytorch; print(torch.xpu.device_count(), "XPUs")'
