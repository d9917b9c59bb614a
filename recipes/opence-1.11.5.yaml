description: Open-CE 1.11.5
opence: "1.11.5"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
