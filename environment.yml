# R, BMS and bmsbridge without root. From the checkout: conda env create -f environment.yml
name: bmsbridge
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - r-base=4.5
  - r-bms
  - r-boot
  - r-mass
  # Later builds bundle an rpy2-rinterface above the cap in pyproject.toml.
  - rpy2=3.6.6
  - pip
  - pip:
      - -e .[dev]
