description: Open-CE 1.5.1
opence: "1.5.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
