description: Open-CE 1.11.6
opence: "1.11.6"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
