description: PyTorch for POWER's CPUs, from IBM's wheel index
arch: ppc64le
python: "3.12"
cuda: none
# What has compiled code comes from IBM, so that nothing is built on POWER.
indexes: {torch: ibm-power, numpy: ibm-power, markupsafe: ibm-power}
pip: [torch, numpy]
