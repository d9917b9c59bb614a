# A workspace's channels.yaml, and then --channels FILE, replace entries by name.
format: 1
channels:
  osu:
    url: https://ftp.osuosl.org/pub/open-ce/{release}
  mit:
    url: https://opence.mit.edu
    platforms: [linux-ppc64le]
  # Anaconda's terms may ask a large organisation for a licence.
  defaults:
    url: https://repo.anaconda.com/pkgs/main
  wmlce:
    url: https://public.dhe.ibm.com/ibmdl/export/pub/software/server/ibm-ai/conda
  # With no url, a channel is at conda's usual place for its name.
  conda-forge: {}
  nvidia: {}
  pytorch: {}
pypi:
  indexes:
    pytorch:
      url: https://download.pytorch.org/whl/{accelerator}
    ibm-power:
      url: https://wheels.developerfirst.ibm.com/ppc64le/linux
