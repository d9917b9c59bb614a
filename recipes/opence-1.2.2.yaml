description: Open-CE 1.2.2
opence: "1.2.2"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
