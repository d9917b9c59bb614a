"""The specs that several rows share."""

NOTEBOOK = ["scikit-learn", "jupyterlab", "matplotlib-base"]
LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "h5py", "pillow", "tqdm", "requests"]
TORCH = ["python 3.11.*", "pytorch-cpu 2.5.1.*", *LIBRARIES]
# Open MPI 4.1 has a post-link script.
TORCH_AND_MPI = ["python 3.11.*", "pytorch-cpu 2.5.1.*", "scipy", "pandas", "openmpi 4.1.*"]
WHEELS = ["scikit-learn", "pandas", "matplotlib", "pyarrow"]
WHEELS += ["transformers", "jupyterlab", "numba", "sympy"]
