# Intel MPI reaches Slurm through Slurm's own PMI library.
slurm=$(dirname "$(dirname "$(command -v srun)")")
for library in {"$slurm",/usr}/{lib64,lib,lib/x86_64-linux-gnu}/{,slurm/}libpmi2.so{,.0}; do
    if [[ -z ${I_MPI_PMI_LIBRARY-} && -e $library ]]; then export I_MPI_PMI_LIBRARY=$library; fi
done
