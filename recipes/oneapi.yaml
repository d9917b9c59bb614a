description: Intel's oneAPI compiler, MKL, TBB and MPI, from conda-forge
arch: x86_64
python: "3.11"
dependencies:
  - dpcpp_linux-64 2024.2.1
  - mkl-devel 2024.2.2
activation:
  oneapi: {components: [compiler, mkl, tbb, mpi], root: conda}
checks:
  commands:
    - >-
      echo 'int main(void) { double a[] = {1, 2, 3, 4}, c[4];
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
      return !(c[0] == 7 && c[3] == 22); }' > dgemm.c &&
      icx -include mkl.h dgemm.c -lmkl_rt -o dgemm && ./dgemm
    - >-
      echo 'int main() { std::atomic<int> sum{0};
      tbb::parallel_for(0, 100, [&](int i) { sum += i; }); return sum != 4950; }' > sum.cpp &&
      icpx -include oneapi/tbb.h sum.cpp -ltbb -o sum && ./sum
