NF2
---

``python benchmarks/nf2_scores.py CASE --seeds 3`` runs NF2 with its defaults, and pyAMaFiL 1.2.2 from a potential field.
NF2's figures are medians over three seeds unless marked. Times run from the magnetogram to the cube, on two threads.
Rows with no time ran beside other jobs, with NF2 on one thread and the peer in a run of its own.
:doc:`guide/judging` defines the figures; theta_J and the divergence are scored above 2 Mm, with the whole cube in brackets.

=================  ====================  =======  ===========  ==========  ======  =========  =========  =======  =======
Case               Solver                Time     theta_J      Divergence  Misfit  Bz misfit  Kept flux  E/E_pot  E_div/E
=================  ====================  =======  ===========  ==========  ======  =========  =========  =======  =======
``sharp-377``      NF2                   57 s     5.4 (19.0)   7.1e-4      0.160   0.047      0.992      1.155    0.013
\                  pyAMaFiL              136 s    15.7 (20.9)  7.3e-3      0       0          1          1.108    0.126
\                  pyAMaFiL, our bottom           9.0 (11.5)   3.1e-3      0.159   0.043      0.993      1.154    0.031
Full resolution    NF2, one seed         79 s     4.7 (16.0)   2.7e-4      0.169   0.046      0.993      1.163    0.012
``sharp-2007``     NF2                            4.3 (27.0)   1.2e-3      0.237   0.067      0.978      1.120    0.017
\                  pyAMaFiL                       21.1 (26.8)  1.9e-2      0       0          1          0.946    0.47
``sharp-6060``     NF2, one seed                  4.1 (24.2)   9.6e-4      0.223   0.063      0.980      1.081    0.015
\                  pyAMaFiL                       26.9 (30.2)  1.6e-2      0       0          1          0.818    0.52
=================  ====================  =======  ===========  ==========  ======  =========  =========  =======  =======

``sharp-377`` is NOAA 11158, rebinned by 2 and 100 Mm high: 372x188x138. NF2 is 2.4 times as fast as pyAMaFiL there, and the
command peaks at 0.9 GB. Its free energy is 1.44e32 erg, with a range of 2.6% over the seeds. At full resolution it peaks at
3.0 GB and finds 1.43e32 erg.

NF2 relaxes the boundary and pyAMaFiL does not, which is much of the difference in theta_J. Given NF2's own bottom face
(``--own-bottom``), pyAMaFiL takes 560 processor seconds against NF2's 110, and finds a free energy of 1.48e32 erg. It is then
less force-free above 2 Mm, and more so over the whole cube.

The two weak regions are rebinned by 2 and 60 Mm high. pyAMaFiL is the faster on them, at 33 to 38 processor seconds against
40 to 47, but about half of its energy there is due to divergence. NF2's free energy on ``sharp-2007`` has a range of 5.3% over the
seeds, and is the last figure to converge.

The fields below are synthetic, and known exactly. Cases 1 and 2 are Low & Lou's on 64^3 nodes: n = 1 with six faces
given, and n = 3 with only a bottom of 192x192 given.

=====================================  ===============  ======  ======  ======
Case                                   Solver           Time    E_n     E_m
=====================================  ===============  ======  ======  ======
``case-1``                             NF2              27.7 s  0.0011  0.0013
\                                      NF2, effort 0.2  5.1 s   0.0047  0.0068
\                                      pyAMaFiL         37.1 s  0.021   0.026
``case-1-shallow``: depth 0.2, 70 deg  NF2              25.6 s  0.0034  0.0050
\                                      NF2, effort 0.2  6.2 s   0.020   0.028
\                                      pyAMaFiL         25.7 s  0.056   0.074
``case-1-deep``: 0.45, 20 deg, 1 seed  NF2              27.9 s  0.0003  0.0004
\                                      NF2, effort 0.2  6.3 s   0.0019  0.0027
\                                      pyAMaFiL         28.7 s  0.0052  0.0044
``case-2``                             NF2                      0.056   0.50
``rope``                               NF2, one seed            0.065   0.14
\                                      pyAMaFiL                 0.146   0.27
=====================================  ===============  ======  ======  ======

``rope`` is `~sunnf.synthetic.FluxRope`, with noise of 50 G in Bx and By and 15 G in Bz. NF2 recovers 97% of its free energy
and 99% of its twist. pyAMaFiL recovers 88% and 94%, and is the faster, at 32 processor seconds against 41.

``OMP_NUM_THREADS=1 python benchmarks/nf2_curves.py convergence controls`` draws the two figures below, with one seed. The
8x256 preset is given the default's batches, and has not converged in this time.

.. image:: /performance/nf2-convergence.png
    :alt: The error on Low & Lou's field against time, for the default network and for the 8x256 preset

.. image:: /performance/nf2-controls.png
    :alt: theta_J on NOAA 11158 against time as effort rises, and against the misfit as fidelity rises

``python benchmarks/nf2_original.py PYTHON`` times the 8x256 vector-potential network against the package ``nf2`` 0.4.3. A
step on 2,048 boundary and 4,096 volume points takes 0.97 s against 2.02 s, and sampling 48^3 points 1.42 s against 3.66 s.

``python benchmarks/nf2_observers.py azimuth layer start`` measures the rest, with one seed:

- With the azimuth of half the pixels of ``sharp-377`` flipped at random, 99.4% of those above 300 G of transverse field are
  resolved as HMI resolved them.
- Above a noisy Low & Lou boundary, a corrugated layer of unknown height cuts E_n from 0.199 to 0.125. Its height is found to
  8% on average.
- On a tenth of the steps, the rope's E_n is 0.47 from nothing or from the potential field, and 0.18 from the true field
  rebinned by 4.

No GPU figure has been measured.
