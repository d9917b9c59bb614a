description: TensorFlow 2.6 and the libraries that the CANDLE benchmarks use
arch: x86_64
# conda-forge has the CPU build for Python 3.7, and the CUDA build for 3.8.
python: ["3.7", "3.8"]
cuda: [none, "11.2"]
frameworks: {tensorflow: "2.6"}
dependencies:
  - keras 2.6.*
  - numpy 1.19.*
  - matplotlib-base
  - pandas
  - requests
  - scikit-learn
  - scipy
  - tqdm
pip:
  - astropy==4.3.1
  - numba==0.55.1
  - patsy==0.5.2
  - pynvml==11.4.1
  - statsmodels==0.13.2
checks:
  imports: [astropy, matplotlib, numba, pandas, sklearn, statsmodels.api]
  commands:
    - >-
      python -c 'import numpy as np; from tensorflow import keras;
      model = keras.Sequential([keras.layers.Conv1D(2, 3), keras.layers.Flatten(), keras.layers.Dense(1)]);
      model.compile("sgd", "mse"); x = np.ones((8, 5, 1));
      loss = model.fit(x, np.ones(8) * 9, epochs=3, verbose=0).history["loss"]; assert loss[-1] < loss[0]'
