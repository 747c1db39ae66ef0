NF2
---

``python benchmarks/nf2_scores.py CASE --seeds 3`` runs NF2 with its defaults, and pyAMaFiL 1.2.2 from a potential field.
NF2's figures are medians over three seeds unless marked. Times run from the magnetogram to the cube, on two threads.
Rows with no time come from runs of their own, beside other jobs.
:doc:`guide/judging` defines the figures; theta_J and the divergence are scored above 2 Mm, with the whole cube in brackets.

===============  ====================  =====  ===========  ==========  ======  =========  =========  =======  =======
Case             Solver                Time   theta_J      Divergence  Misfit  Bz misfit  Kept flux  E/E_pot  E_div/E
===============  ====================  =====  ===========  ==========  ======  =========  =========  =======  =======
``sharp-377``    NF2                   29 s   5.5 (19.0)   6.9e-4      0.160   0.045      0.992      1.154    0.013
\                pyAMaFiL              161 s  15.6 (20.8)  7.3e-3      0       0          1          1.109    0.126
\                pyAMaFiL, our bottom         9.0 (11.5)   3.1e-3      0.159   0.043      0.993      1.154    0.031
Full resolution  NF2, one seed         54 s   5.0 (16.5)   2.7e-4      0.170   0.045      0.993      1.162    0.012
``sharp-2007``   NF2, one seed         26 s   4.4 (27.1)   1.1e-3      0.238   0.066      0.978      1.120    0.017
\                The same, effort 0.3  11 s   4.7 (27.7)   1.1e-3      0.252   0.070      0.973      1.087    0.019
\                pyAMaFiL              25 s   21.1 (26.8)  1.9e-2      0       0          1          0.946    0.47
``sharp-6060``   NF2, one seed         25 s   4.2 (24.2)   9.8e-4      0.223   0.064      0.981      1.081    0.015
\                The same, effort 0.3  10 s   4.6 (25.1)   1.0e-3      0.229   0.064      0.980      1.068    0.015
\                pyAMaFiL              24 s   26.9 (30.2)  1.6e-2      0       0          1          0.818    0.52
===============  ====================  =====  ===========  ==========  ======  =========  =========  =======  =======

``sharp-377`` is NOAA 11158, rebinned by 2 and 100 Mm high: 372x188x138. NF2 is 5.5 times as fast as pyAMaFiL there, and
peaks at 0.9 GB. Its free energy is 1.42e32 erg, with a range of 0.8% over the seeds. At full resolution it peaks at 2.7 GB
and finds the same free energy to 1%.

NF2 relaxes the boundary and pyAMaFiL does not, which is much of the difference in theta_J. Given NF2's own bottom face
(``--own-bottom``), pyAMaFiL takes 560 processor seconds, and finds a free energy of 1.48e32 erg. It is then less force-free
above 2 Mm, and more so over the whole cube.

The two weak regions are rebinned by 2 and 60 Mm high. NF2's default is only level with pyAMaFiL on them, though about half
of pyAMaFiL's energy there is due to divergence. An effort of 0.3 is over twice as fast, but misses up to a quarter of the
free energy, which is the last figure to converge. On ``sharp-2007`` that has a range of 5.3% over three seeds.

The fields below are synthetic, and known exactly. Cases 1 and 2 are Low & Lou's on 64^3 nodes: n = 1 with six faces
given, and n = 3 with only a bottom of 192x192 given.

=====================================  ====================  ======  ======  ======
Case                                   Solver                Time    E_n     E_m
=====================================  ====================  ======  ======  ======
``case-1``                             NF2                   17.4 s  0.0013  0.0016
\                                      NF2, effort 0.2       4.2 s   0.0051  0.0072
\                                      pyAMaFiL              37.0 s  0.021   0.026
``case-1-shallow``: depth 0.2, 70 deg  NF2                   17.8 s  0.0043  0.0062
\                                      NF2, effort 0.2       4.9 s   0.020   0.029
\                                      pyAMaFiL              28.9 s  0.056   0.074
``case-1-deep``: depth 0.45, 20 deg    NF2                   16.6 s  0.0004  0.0005
\                                      NF2, effort 0.2       5.5 s   0.0017  0.0025
\                                      pyAMaFiL              32.3 s  0.0052  0.0044
``case-2``                             NF2                           0.059   0.54
``rope``                               NF2, one seed         24.0 s  0.066   0.14
\                                      The same, effort 0.3  10.9 s  0.148   0.29
\                                      pyAMaFiL              24.6 s  0.146   0.27
=====================================  ====================  ======  ======  ======

``rope`` is `~sunnf.synthetic.FluxRope`, with noise of 50 G in Bx and By and 15 G in Bz. NF2 recovers 97% of its free energy
and 99% of its twist. pyAMaFiL recovers 88% and 94%.

``OMP_NUM_THREADS=1 python benchmarks/nf2_curves.py convergence controls`` draws the two figures below, with one seed. The
8x256 preset is given the default's batches, and has not converged in this time.

.. image:: /performance/nf2-convergence.png
    :alt: The error on Low & Lou's field against time, for the default network and for the 8x256 preset

.. image:: /performance/nf2-controls.png
    :alt: theta_J on NOAA 11158 against time as effort rises, and against the misfit as fidelity rises

``python benchmarks/nf2_original.py PYTHON`` times the 8x256 vector-potential network against the package ``nf2`` 0.4.3. A
step on 2,048 boundary and 4,096 volume points takes 0.58 s against 1.84 s, and sampling 48^3 points 0.92 s against 3.00 s.

``python benchmarks/nf2_observers.py azimuth layer start`` measures the rest, with one seed:

- With the azimuth of half the pixels of ``sharp-377`` flipped at random, 99.4% of those above 300 G of transverse field are
  resolved as HMI resolved them.
- Above a noisy Low & Lou boundary, a corrugated layer of unknown height cuts E_n from 0.216 to 0.118. Its height is found to
  9% on average.
- On a tenth of the steps, the rope's E_n is 0.47 from nothing, 0.44 from the potential field, and 0.20 from the true
  field rebinned by 4.

No GPU figure has been measured.
